"""Cron expressions, with the meaning that Debian's cron gives them. cronsim is imported only when one is used."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from config.language import tr

MAX_CHARS = 200
SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def checked(written: str) -> str:
    """Gives the expression as five fields with one space between them. Raises `ValueError`, which names the fault."""
    from cronsim import CronSim, CronSimError

    fields = SHORTHANDS.get(written.strip().lower(), written).split()
    if len(fields) != 5:
        raise ValueError('expected five fields (minute, hour, day, month and weekday), such as "0 9 * * 1-5"')
    if len(expression := " ".join(fields)) > MAX_CHARS:
        raise ValueError(f"a cron expression has at most {MAX_CHARS} characters")
    try:
        next(CronSim(expression, datetime.now(UTC)))
    except CronSimError as error:
        raise ValueError(f"the cron expression has a {str(error).lower()}") from None
    except StopIteration:
        raise ValueError("the cron expression matches no date") from None
    return expression


def next_run(expression: str, timezone: str, after: float) -> float | None:
    """The first occurrence later than `after`.

    A fixed time that the clocks skip runs right after the change, and one that they repeat runs the first time.
    """
    from cronsim import CronSim

    moments = (moment.timestamp() for moment in CronSim(expression, datetime.fromtimestamp(after, ZoneInfo(timezone))))
    # Asked during the repeat of an hour, cronsim may name a time in its first pass, which is over.
    return next((moment for moment in moments if moment > after), None)


def shortest_gap_s(expression: str) -> float:
    """The least time between two occurrences, if the expression ran on every day."""
    from cronsim import CronSim

    minute, hour, *_ = expression.split()
    moments = CronSim(f"{minute} {hour} * * *", datetime(2000, 1, 1, tzinfo=UTC))
    first = previous = next(moments)
    shortest = timedelta(days=1)
    while previous - first < timedelta(days=1):
        following = next(moments)
        shortest, previous = min(shortest, following - previous), following
    return shortest.total_seconds()


def in_words(moment: float, timezone: str) -> str:
    local = datetime.fromtimestamp(moment, ZoneInfo(timezone))
    weekdays = tr("Monday"), tr("Tuesday"), tr("Wednesday"), tr("Thursday"), tr("Friday"), tr("Saturday"), tr("Sunday")
    weekday, time = weekdays[local.weekday()], f"{local:%H:%M}"
    return tr("{weekday} {date} at {time} ({zone})", weekday=weekday, date=local.date(), time=time, zone=timezone)


def local_time(moment: float, timezone: str) -> datetime:
    return datetime.fromtimestamp(moment, UTC if timezone == "UTC" else ZoneInfo(timezone))
