"""The Events API: Slack delivers each payload as a signed HTTP request."""

from urllib.parse import parse_qsl

from aiohttp import web
from slack_sdk.signature import SignatureVerifier

from config.payloads import Json, parse


async def verified_payload(request: web.Request, signing_secret: str) -> Json:
    """Events come as JSON, and clicks and slash commands as forms. Raises the HTTP answer to anything else."""
    body = await request.read()
    try:
        signed = SignatureVerifier(signing_secret).is_valid_request(body, request.headers)
    except (ValueError, TypeError, OverflowError):  # The SDK fails so on a malformed body, timestamp or signature.
        signed = False
    if not signed:
        raise web.HTTPUnauthorized(text="The signature does not match signing_secret, or is too old.")
    try:
        if request.content_type == "application/json":
            payload = parse(body)
        else:
            form = dict(parse_qsl(body.decode()))
            payload = parse(form["payload"]) if "payload" in form else form
    except ValueError:
        payload = None
    if not isinstance(payload, dict):
        raise web.HTTPBadRequest(text="The body is no Slack payload.")
    return payload
