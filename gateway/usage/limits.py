"""The daily limits on tokens and money. They are checked before a turn, so the turn that passes one is finished."""

import time
from typing import NamedTuple

import structlog

from config.language import tr
from config.schema.channels import Limits
from gateway import access, notices
from gateway.job import Question
from gateway.settings import TurnSettings
from gateway.store.counters import DAY_S, Counters
from gateway.store.records import Spending

QUIET_S = 600.0
"""For this long after a notice about a spent limit, further questions are refused in silence."""
log = structlog.get_logger()


class SpentLimit(NamedTuple):
    notice: str
    """What to say in place of an answer. Empty where it has just been said."""
    cause: str


async def over_limit(settings: TurnSettings, counters: Counters, job: Question, spent: Spending) -> SpentLimit | None:
    limits = settings.limits
    # An admin has to be able to look into what spent the channel's limit. Their own limit still bounds them.
    is_admin = job.from_chat and access.is_admin(settings)
    if not is_admin and (limit := _spent_by_channel(limits, spent)):
        topic = f"tokens/{job.conversation}"
        notice = notices.CHANNEL_TOKENS if spent.tokens >= limits.tokens_per_day else notices.CHANNEL_BUDGET
    elif not is_admin and (limit := await _spent_by_chat(settings, counters)):
        topic, notice = f"tokens/{job.conversation}", notices.CHAT_BUDGET
    elif limit := _spent_by_user(limits, spent):
        topic = f"tokens/{job.author.id}"
        notice = notices.USER_TOKENS if spent.user_tokens >= limits.user_tokens_per_day else notices.USER_BUDGET
    else:
        return None
    log.warning("token limit reached", sender=job.author.id, limit=limit)
    is_news = await counters.first_time(topic, min(QUIET_S, DAY_S - time.time() % DAY_S))
    # After a crash there may be a draft, which must not be left without a word.
    return SpentLimit(tr(notice) if is_news or job.started or not job.from_chat else "", f"{limit} is spent")


def _spent_by_channel(limits: Limits, spent: Spending) -> str | None:
    return _reached(limits, "tokens_per_day", spent.tokens) or _reached(limits, "usd_per_day", spent.usd)


async def _spent_by_chat(settings: TurnSettings, counters: Counters) -> str | None:
    for key, limits in settings.budgets.items():
        spent = await counters.spent_in(key)
        for name, amount in (("tokens_per_day", spent.tokens), ("usd_per_day", spent.usd)):
            if name in limits.model_fields_set and (limit := _reached(limits, name, amount)):
                return f"chats.{key}.{limit}"
    return None


def _spent_by_user(limits: Limits, spent: Spending) -> str | None:
    in_tokens = _reached(limits, "user_tokens_per_day", spent.user_tokens)
    return in_tokens or _reached(limits, "user_usd_per_day", spent.user_usd)


def _reached(limits: Limits, key: str, amount: float) -> str | None:
    """The limit in words, if `amount` has reached it."""
    limit = getattr(limits, key)
    return f"limits.{key} ({limit:,})" if limit is not None and amount >= limit else None
