"""The API's OpenAPI description. Its schemas come from the classes that check the requests."""

from functools import cache

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from config.payloads import Json
from gateway.http.api.bodies import Error, Message, NewMessage, Replacement
from gateway.http.api.hooks import SIGNATURE, TOKEN
from gateway.http.api.limits import MAX_KEY_CHARS

ERRORS = {
    400: "The request is malformed.",
    401: "The token is missing or wrong.",
    403: "The client may not do this.",
    404: "The client has no such message or hook.",
    409: "The message is not open.",
    413: "The body or the files are too large.",
    422: "The Idempotency-Key was used for a different request, or the body does not fit the hook's template.",
    429: "The client is past one of its limits. Retry-After says how long to wait.",
    503: "The gateway cannot take the request now. Retry-After says how long to wait.",
}
KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A repeat of a request with the same key posts nothing and gets the first answer, for seven days.",
    "schema": {"type": "string", "maxLength": MAX_KEY_CHARS, "pattern": "^[ -~]*$"},
}


@cache
def description() -> Json:
    models: list[type[BaseModel]] = [NewMessage, Replacement, Message, Error]
    _, schemas = models_json_schema([(model, "validation") for model in models], ref_template=_ref("{model}")["$ref"])
    return {
        "openapi": "3.1.0",
        "info": {"title": "Draftwire", "version": "1", "description": "Posts texts and prompts to chats."},
        "security": [{"token": []}],
        "paths": _paths(),
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer"},
                "github": {"type": "apiKey", "in": "header", "name": SIGNATURE},
                "gitlab": {"type": "apiKey", "in": "header", "name": TOKEN},
            },
        },
    }


def _paths() -> Json:
    links = {name: {"operationId": name, "parameters": {"id": "$response.body#/id"}} for name in ("get", "replace")}
    stored = {"202": _content("It is stored, and will be delivered.", _ref("Message")) | {"links": links}}
    post = {
        "operationId": "post",
        "summary": "Post a text, or a prompt whose answer is posted",
        "parameters": [KEY],
        "requestBody": _body(_ref("NewMessage")),
        "responses": stored | _errors(400, 403, 413, 422, 429),
    }
    get = {
        "operationId": "get",
        "summary": "Tell a message's state",
        "responses": {"200": _content("Its state.", _ref("Message"))} | _errors(404),
    }
    replace = {
        "operationId": "replace",
        "summary": "Replace the whole text of an open message",
        "requestBody": _body(_ref("Replacement")),
        "responses": {"202": _content("The text is stored.", _ref("Message"))} | _errors(400, 404, 409, 413),
    }
    nothing = {"204": {"description": "The template gives nothing for this body."}}
    hook = {
        "operationId": "hook",
        "summary": "Fill the client's template with any JSON body, and post the result",
        "security": [{"token": []}, {"github": []}, {"gitlab": []}],
        "parameters": [_in_path("client"), KEY],
        "requestBody": _body({}),
        "responses": stored | nothing | _errors(400, 404, 413, 422, 429),
    }
    return {
        "/api/v1/messages": {"post": post},
        "/api/v1/messages/{id}": {"parameters": [_in_path("id")], "get": get, "put": replace},
        "/api/v1/hooks/{client}": {"post": hook},
    }


def _ref(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _in_path(name: str) -> Json:
    return {"name": name, "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}


def _content(meaning: str, schema: Json) -> Json:
    return {"description": meaning, "content": {"application/json": {"schema": schema}}}


def _body(schema: Json) -> Json:
    return {"required": True, "content": {"application/json": {"schema": schema}}}


def _errors(*statuses: int) -> Json:
    return {str(status): _content(ERRORS[status], _ref("Error")) for status in sorted((*statuses, 401, 503))}
