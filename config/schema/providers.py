"""The `providers` section: which models to call, and how."""

from typing import Annotated, Any, Literal

from pydantic import Field, SecretStr, ValidationInfo, field_validator

from config.schema.fields import AnyCase, Listed, ProxyUrl, Section, Token, Url

ProviderType = Literal["openai_compatible", "openai_responses", "anthropic", "ollama", "gemini"]
DEFAULT_URLS: dict[ProviderType, str] = {
    "openai_compatible": "https://api.openai.com/v1",
    "openai_responses": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "ollama": "http://localhost:11434",
    "gemini": "https://generativelanguage.googleapis.com",
}


class ProviderSettings(Section):
    type: Annotated[ProviderType, AnyCase] = "openai_compatible"
    """The wire format that the server speaks."""
    model: str = Field(min_length=1)
    """The model's name, as the server knows it."""
    base_url: Url | None = None
    """The server's address. The default is the vendor's own, or a local Ollama."""
    api_key: Token | None = None
    """The key, where the server wants one."""
    api_key_header: str | None = None
    """A header that carries the bare key in place of the usual one: `api-key` on Azure."""
    api_version: str | None = None
    """Sent as the `api-version` query parameter, which Azure wants."""
    streaming: bool = True
    """`false` makes whole-reply calls, and the chat gets the finished reply."""
    temperature: float | None = Field(None, ge=0)
    """The sampling temperature. It is left out for models that reject one."""
    max_tokens: int | None = Field(None, gt=0)
    """The most tokens in one answer."""
    reasoning_effort: Annotated[Literal["none", "minimal", "low", "medium", "high", "xhigh"] | None, AnyCase] = None
    """How much reasoning to request. Unset leaves it to the server."""
    inline_thinking: bool = True
    """Treat `<think>` blocks and their other spellings before an answer as reasoning."""
    images: bool = True
    """Whether the model takes images."""
    prompt_caching: bool = True
    """Anthropic only: mark the prompt for caching."""
    server_tools: Annotated[tuple[str | dict[str, Any], ...], Listed] = ()
    """Tools that the provider runs itself: `web_search`, `code_execution`, or a definition in its own format."""
    extra_headers: dict[str, SecretStr] = Field(default_factory=dict)
    """Headers added to every request."""
    extra_body: dict[str, Any] = Field(default_factory=dict)
    """Fields merged into every request body."""
    proxy: ProxyUrl | None = None
    """The URL of an HTTP or SOCKS5 proxy for this provider."""
    max_retries: int = Field(2, ge=0, le=10)
    """Further attempts after a failure that may pass."""
    connect_timeout_s: float = Field(10, gt=0)
    """The longest wait for a connection."""
    idle_timeout_s: float | None = Field(None, gt=0)
    """The longest silence in a stream: 90 for Anthropic, 300 for the others."""
    request_timeout_s: float = Field(300, gt=0)
    """The longest non-streaming call."""

    @property
    def url(self) -> str:
        return self.base_url or DEFAULT_URLS[self.type]

    @field_validator("server_tools")
    @classmethod
    def _are_offered(cls, tools: tuple[Any, ...], info: ValidationInfo) -> tuple[Any, ...]:
        kind = info.data.get("type")
        if tools and kind == "ollama":
            raise ValueError("Ollama runs no tools itself")
        names = ["web_search"] if kind == "openai_compatible" else ["web_search", "code_execution"]
        if any(isinstance(tool, str) and tool not in names for tool in tools):
            raise ValueError(f"takes {' or '.join(names)}, or a definition in the provider's own format")
        return tools
