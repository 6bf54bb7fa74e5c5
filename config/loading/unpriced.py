"""Finds the models that a limit in dollars would not count, because nothing gives their price."""

from collections.abc import Iterator

from config.mistakes import Mistake
from config.price_list import listed_cost
from config.schema.channels import ChannelSettings
from config.schema.providers import DEFAULT_URLS
from config.schema.root import Settings

_IN_TOKENS = "input_usd_per_mtok: …, output_usd_per_mtok: …"
_OPENAI = DEFAULT_URLS["openai_compatible"]


def unpriced_models(settings: Settings) -> Iterator[Mistake]:
    for name, channel in settings.channels.items():
        in_dollars = ("usd_per_day", "user_usd_per_day")
        keys_set = [
            (*at, "limits", key) for at, scope in channel.scopes() for key in in_dollars if getattr(scope.limits, key)
        ]
        if not keys_set:
            continue
        for model, keys in (*_answerers(settings, channel), *_speech_models(settings)):
            remedy = f"add `{model}: {{{keys}}}` under `prices`, with 0 if it is free"
            yield Mistake(("channels", name, *keys_set[0]), f"cannot count `{model}`, which has no price; {remedy}")


def _answerers(settings: Settings, channel: ChannelSettings) -> Iterator[tuple[str, str]]:
    """Gives each name with the keys that its price needs. A fallback, or a model that `/model` offers, counts too."""
    priced = {name for name, price in settings.prices.items() if price.input_usd_per_mtok is not None}
    for agent_name in settings.agents.keys() & channel.agent_names:
        agent = settings.agents[agent_name]
        if agent.is_outside and agent_name not in priced:
            yield agent_name, _IN_TOKENS
        for name in {agent.provider, *agent.fallback, *agent.models} & settings.providers.keys():
            provider = settings.providers[name]
            has_own_price = not priced.isdisjoint((name, provider.model))
            if not has_own_price and listed_cost(provider.model, provider.url, {"input_tokens": 1000}) is None:
                yield provider.model, _IN_TOKENS


def _speech_models(settings: Settings) -> Iterator[tuple[str, str]]:
    if "speech" in settings.prices:
        return
    transcribe = settings.speech.transcribe
    if transcribe and transcribe.type != "local" and transcribe.model not in settings.prices:
        units = dict.fromkeys(("audio_seconds", "input_audio_seconds", "input_tokens", "input_audio_tokens"), 60)
        if not listed_cost(transcribe.model, transcribe.base_url or _OPENAI, units):
            yield transcribe.model, "audio_usd_per_minute: …"
    speak = settings.speech.speak
    if speak and speak.model not in settings.prices:
        units = {"input_characters": 1000}
        if not listed_cost(speak.model, speak.base_url or _OPENAI, units):
            yield speak.model, "speech_usd_per_mchar: …"
