"""Field types that every section of the schema shares."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, SecretStr, model_validator

from config.zones import zone_like, zone_named

EMPTY_MEANS_NONE = {"allow_from": (None, ""), "system_prompt": ("",), "secret": (None, "")}
SHORTEST_TOKEN = 16
"""For a token that the operator makes up, and that is all that keeps strangers out."""
MAKE_A_TOKEN = "make one with `openssl rand -hex 24`"
TOO_SHORT = f"has fewer than {SHORTEST_TOKEN} characters, so it can be guessed; {MAKE_A_TOKEN}"


class Section(BaseModel):
    # Attribute docstrings feed the JSON Schema and the generated reference.
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_is_default(cls, data: object) -> object:
        """Covers a section whose lines are all commented out, and `${VAR:-}`."""
        if not isinstance(data, dict):
            return {} if data is None else data
        return {
            key: value
            for key, value in data.items()
            if value not in (None, "") or key not in cls.model_fields or value in EMPTY_MEANS_NONE.get(key, ())
        }


def _lowered(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _off_or_lowered(value: object) -> object:
    return "off" if str(value).lower() in ("false", "no") else _lowered(value)


def _listed(value: object) -> object:
    items = [value] if value is None or isinstance(value, str | int) else value
    if not isinstance(items, list | tuple):
        return value
    split = [item.split(",") if isinstance(item, str) else [item] for item in items if item is not None]
    stripped = [part.strip() if isinstance(part, str) else part for parts in split for part in parts]
    return [part for part in stripped if part != ""]


def _ids(ids: tuple[str, ...]) -> tuple[str, ...]:
    if any(re.search(r"""[\s;"'“”]|^\[""", id) for id in ids):
        raise ValueError("an id has no spaces, quotes or brackets; put commas between ids, and a space after a dash")
    return ids


def _token(secret: SecretStr) -> SecretStr:
    token = secret.get_secret_value().strip()
    if not re.fullmatch(r"[!-~]+", token) or token[0] in "\"'":
        raise ValueError("holds a space, a quote or a character that no token has; copy it again")
    return SecretStr(token)


def _function(target: str) -> str:
    module, _, function = target.rpartition(":")
    if not module or not function.isidentifier():
        raise ValueError("expected module:function or file.py:function")
    return target


def _time_zone(written: str) -> str:
    if zone := zone_named(written):
        return zone
    like = zone_like(written)
    hint = f"did you mean `{like}`?" if like else "use an IANA name such as Europe/Berlin"
    raise ValueError(f"unknown time zone; {hint}")


def url_with(*schemes: str) -> AfterValidator:
    def checked(value: str | SecretStr) -> str | SecretStr:
        url = (value if isinstance(value, str) else value.get_secret_value()).strip()
        try:
            parts = urlsplit(url)
            valid = parts.scheme in schemes and parts.hostname and parts.port != 0 and not re.search(r"\s", url)
        except ValueError:  # its message would quote the URL
            valid = False
        if not valid:
            raise ValueError(f"expected a URL such as {schemes[0]}://host:port/path")
        return url if isinstance(value, str) else SecretStr(url)

    return AfterValidator(checked)


AnyCase = BeforeValidator(_lowered)
FalseIsOff = BeforeValidator(_off_or_lowered)
Listed = BeforeValidator(_listed)
Names = Annotated[tuple[str, ...], Listed]
"""A list of names. One value, or several with commas between, is a list too."""
Ids = Annotated[Names, AfterValidator(_ids)]
Token = Annotated[SecretStr, AfterValidator(_token)]
LanguageTag = Annotated[str, AfterValidator(lambda tag: tag.strip().lower().replace("_", "-"))]
FunctionName = Annotated[str, AfterValidator(_function)]
TimeZone = Annotated[str, AfterValidator(_time_zone)]
Url = Annotated[str, url_with("https", "http")]
BaseUrl = Annotated[Url, AfterValidator(lambda url: url.rstrip("/"))]
ProxyUrl = Annotated[SecretStr, url_with("http", "https", "socks5", "socks5h")]
