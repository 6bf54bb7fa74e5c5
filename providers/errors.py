"""Sorts what servers say when they fail into a few kinds, each with a remedy."""

import re
from typing import Any

from providers.messages import ErrorKind

REMEDIES: dict[ErrorKind, str] = {
    "auth": "The key was not accepted: check this provider's api_key and what it may access.",
    "unknown_model": "The model or address is unknown: check this provider's model and base_url.",
    "quota": "The quota is spent: add credit or raise the account's limit.",
    "context_overflow": "The context is too long for this model: shorten the conversation or use a larger model.",
    "bad_request": "The request was rejected: check this provider's settings against what the model supports.",
    "refusal": "Rephrase the request.",
    "too_large": "Set max_tokens, or check that base_url is a model server.",
    "rate_limit": "The rate limit was reached: wait, or give the agent a fallback.",
    "unavailable": "Check base_url and that the server is up, or give the agent a fallback.",
    "truncated": "Check the server and any proxy in front of it, or give the agent a fallback.",
}

_OVERFLOW = re.compile(
    "context_length_exceeded|maximum context length|context window|prompt is too long|input token count"
    "|maximum prompt length|reduce the length|context size|exceeds? (the )?context (length|limit)"
    "|input is too long|exceeded model token limit|maximum model length"
    "|(longer|greater) than the (maximum )?context length|context length of only|n_keep.{0,20}n_ctx"
)
_LARGER_THAN_THE_RATE_LIMIT = re.compile("request too large.*must be reduced", re.S)
_ABOUT_IMAGES = re.compile(r"(?<![a-z])(images?|vision|multi-?modal|mmproj)(?![a-z])")
_QUOTA = re.compile(
    "insufficient[_ ](quota|balance|credits)|credit balance|billing_(error|hard_limit)|spend(ing)?[_ ](limit|cap)"
    "|api usage limits|(requests|tokens)(permodel)?perday"
)
_BAD_KEY = re.compile("api[_ ]key[_ ](not valid|invalid|expired)|(invalid|incorrect)[_ ]api[_ ]key")
_NO_MODEL = re.compile(r"model_not_found|(invalid|unknown|not a valid) model|model.{0,80}(not found|not exist)")
_STATUS_OF_NAME = {
    "rate_limit": 429, "resource_exhausted": 429, "authentication": 401, "permission": 403, "not_found": 404,
    "invalid_request": 400, "invalid_argument": 400, "invalid_prompt": 400,
}  # fmt: skip


class ProviderError(Exception):
    """Ends a call. It reaches callers as a message whose stop reason is `error`, never as an exception."""

    def __init__(self, kind: ErrorKind, cause: str) -> None:
        super().__init__(cause)
        self.kind: ErrorKind = kind
        self.cause = cause
        self.remedy = REMEDIES.get(kind, "")
        self.transient = is_transient(kind)
        self.retry_after_s: float | None = None
        self.retries_spent = 0


def is_transient(kind: ErrorKind | None) -> bool:
    return kind in ("rate_limit", "unavailable", "truncated")


def blames_images(error: ProviderError, model: str) -> bool:
    """Whether the failure of a request with images is about them. Servers say so with any status, even 404 or 500."""
    said = re.sub(rf"(?<!\w){re.escape(model.lower())}(?!\w)", "", error.cause.lower())  # The name may say "vision".
    if error.kind in ("rate_limit", "quota", "refusal") or _OVERFLOW.search(said):
        return False
    is_from_server = said.startswith(("http ", "the server reported"))
    return is_from_server and bool(_ABOUT_IMAGES.search(said))


def refusal(reason: str) -> ProviderError:
    return ProviderError("refusal", f"The model declined to answer ({reason})")


def reported(error: Any, status: int | None = None) -> ProviderError:
    """The failure that an error body, or an error inside a stream (no `status`), describes."""
    if isinstance(error, list) and error:
        error = error[0]
    if isinstance(error, dict):
        error = error.get("error") or error
    match error:
        case {"metadata": {"raw": said}} | {"message": said} | {"detail": said} if said:
            pass  # OpenRouter's own message only says that the provider behind it failed.
        case _:
            said = error
    text = str(error).lower()
    kind = _kind(status or _implied_status(error, text), text)
    return ProviderError(kind, f"HTTP {status}: {said}" if status else f"The server reported: {said}")


def _implied_status(error: Any, text: str) -> int | None:
    if isinstance(error, dict):
        for key in ("status_code", "code", "status"):
            if re.fullmatch(r"[45]\d\d", code := str(error.get(key))):
                return int(code)
    return next((status for name, status in _STATUS_OF_NAME.items() if name in text), None)


def _kind(status: int | None, text: str) -> ErrorKind:
    if status == 402 or _QUOTA.search(text):
        return "quota"
    if status == 429:  # This comes before overflow, because a limit on tokens a minute also asks for a shorter prompt.
        return "context_overflow" if _LARGER_THAN_THE_RATE_LIMIT.search(text) else "rate_limit"
    if status == 413 or _OVERFLOW.search(text):
        return "context_overflow"
    if "content_filter" in text or "content_policy" in text:
        return "refusal"
    if status is None or status in (408, 409) or status >= 500:
        return "unavailable"
    if status == 404 or _NO_MODEL.search(text):
        return "unknown_model"
    return "auth" if status in (401, 403, 407) or _BAD_KEY.search(text) else "bad_request"
