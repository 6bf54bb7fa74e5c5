"""Says in a few lines how the settings were understood."""

import time
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from config import cron
from config.schema.channels import ChannelSettings
from config.schema.root import Settings


def summarise(settings: Settings) -> Iterator[str]:
    for name, provider in settings.providers.items():
        address = f" at {_address(provider.base_url)}" if provider.base_url else ""
        key = f"a key of {len(provider.api_key)} characters" if provider.api_key else "no key"
        yield f"provider {name}: {provider.model} ({provider.type}){address}, {key}"
    for name, agent in settings.agents.items():
        if agent.is_outside:
            where = f"at {_address(agent.url)}" if agent.url else f"{agent.command} in {agent.cwd}"
            yield f"agent {name} ({agent.type}): {where}"
            continue
        chain, prompt = " then ".join([agent.provider, *agent.fallback]), len(agent.system_prompt)
        yield f"agent {name}: {chain}; a prompt of {prompt} characters; tools: {_listed(agent.tools) or 'none'}"
    for name, channel in settings.channels.items():
        facts = [f"agent {channel.agent}", streaming(settings, channel)]
        facts.append(f"allow_from: {_listed(channel.allow_from) or 'nobody'}")
        for key in ("allow_chats", *channel.group_keys, "deny_from", "admins", "approvers", "roles", "agents", "chats"):
            if ids := list(getattr(channel, key)):
                facts.append(f"{key}: {_listed(ids)}")
        if channel.pairing:
            facts.append("pairing")
        yield f"channel {name} ({channel.type}): {'; '.join(facts)}"
    for name, client in settings.api.clients.items():
        chats = _listed(client.chats) if client.chats else "all"
        hook = f"; a hook at /api/v1/hooks/{name}" if client.hook else ""
        yield f"API client {name}: channels: {_listed(client.channels)}; chats: {chats}{hook}"
    for name, schedule in settings.schedules.items():
        timezone = settings.timezone_of_schedule(schedule)
        next_at = cron.next_run(schedule.cron, timezone, time.time())
        what = f"{'a text' if schedule.text.strip() else 'a prompt'} for chat {schedule.chat} of {schedule.channel}"
        yield f"schedule {name}: {what}; next run: {cron.in_words(next_at, timezone) if next_at else 'never'}"
    yield f"server: {settings.server.host}:{settings.server.port}, {'with a' if settings.server.token else 'no'} token"
    url = settings.storage.url.get_secret_value()
    yield f"storage: {url if url.startswith('sqlite') else 'PostgreSQL'}"


def streaming(settings: Settings, channel: ChannelSettings) -> str:
    """What people will see there, given both the channel's mode and its provider."""
    provider = settings.agents[channel.agent].provider
    if channel.mode == "off":
        return "streaming off"
    if provider in settings.providers and not settings.providers[provider].streaming:
        return f"streaming off, because provider {provider} has `streaming: false`"
    if channel.mode == "multi_message":
        return f"multi_message, paragraphs {channel.message_delay_s * 1000:g} ms apart"
    native = f" ({channel.native_streaming})" if channel.native_streaming else ""
    return f"partial, drafts at least {channel.draft_interval_s * 1000:g} ms apart{native}"


def _address(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _listed(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
