import itertools
import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from channels.registry import installed_platforms
from config import cron
from config.loading.loader import load
from config.loading.summary import summarise
from config.mistakes import ConfigError


def runs(expression, zone, start, count):
    moment, found = datetime.fromisoformat(start).timestamp(), []
    for _ in range(count):
        moment = cron.next_run(expression, zone, moment)
        found.append(f"{datetime.fromtimestamp(moment, ZoneInfo(zone)):%d %H:%M%z}")
    return found


@pytest.mark.parametrize(
    ("expression", "start", "expected"),
    [
        ("30 2 * * *", "2027-03-27T00:00Z", ["27 02:30+0100", "28 03:00+0200", "29 02:30+0200"]),
        ("0 2,3 * * *", "2027-03-28T00:00Z", ["28 03:00+0200", "29 02:00+0200"]),
        ("30 2 * * *", "2027-10-30T00:00Z", ["30 02:30+0200", "31 02:30+0200", "01 02:30+0100"]),
        # A run that was late is followed up from within the repeat of its hour.
        ("30 2 * * *", "2027-10-31T02:10+01:00", ["01 02:30+0100"]),
        ("30 * * * *", "2027-10-31T01:00+02:00", ["31 01:30+0200", "31 02:30+0200", "31 02:30+0100", "31 03:30+0100"]),
        ("30 * * * *", "2027-03-28T01:00+01:00", ["28 01:30+0100", "28 03:30+0200"]),
    ],
)
def test_runs_across_a_change_of_the_clocks(expression, start, expected):
    assert runs(expression, "Europe/Berlin", start, len(expected)) == expected


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Havana"])
def test_a_daily_time_runs_once_on_each_day_of_a_year_however_late_each_run_is(zone):
    chance = random.Random(zone)
    for hour, minute in itertools.product((0, 1, 2), (0, 30)):
        moment, days = datetime(2027, 1, 1, 12, tzinfo=UTC).timestamp(), []
        for _ in range(365):
            moment = cron.next_run(f"{minute} {hour} * * *", zone, moment)
            days.append(datetime.fromtimestamp(moment, ZoneInfo(zone)).toordinal())
            moment += chance.uniform(0, 5400)
        assert days == list(range(days[0], days[0] + 365))


@pytest.mark.parametrize(
    ("expression", "minutes"), [("* 9 1 1 *", 1), ("0,5 9 * * 1", 5), ("*/25 * * * *", 10), ("0 9 29 2 *", 1440)]
)
def test_the_shortest_gap(expression, minutes):
    assert cron.shortest_gap_s(expression) == minutes * 60


def loaded(tmp_path, schedule):
    path = tmp_path / "draftwire.yaml"
    channel = "{chats: {tokyo: {timezone: Asia/Tokyo}}}"
    path.write_text(f"timezone: Europe/Berlin\nchannels: {{web: {channel}}}\nschedules:\n  digest: {{{schedule}}}\n")
    return load(path, installed_platforms()).settings


@pytest.mark.parametrize(
    ("keys", "ending"),
    [
        ('cron: " 0  9 * * mon-FRI", chat: a', "at 09:00 (Europe/Berlin)"),
        ('cron: "@Daily", chat: tokyo', "at 00:00 (Asia/Tokyo)"),
        ('cron: "5 7 * * *", chat: tokyo, timezone: america/lima', "at 07:05 (America/Lima)"),
    ],
)
def test_the_summary_gives_the_next_run(tmp_path, keys, ending):
    [line] = [line for line in summarise(loaded(tmp_path, f"{keys}, channel: web, text: Hi")) if "digest" in line]
    assert line.endswith(ending)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('cron: "0 0 9 * * *", channel: web, chat: a, text: Hi', "cron: expected five fields"),
        ('cron: "0 24 * * *", channel: web, chat: a, text: Hi', "bad hour"),
        ('cron: "0 9 30 2 *", channel: web, chat: a, text: Hi', "bad day-of-month"),
        ('cron: "0 9 */15 2 MON#2", channel: web, chat: a, text: Hi', "matches no date"),
        ('cron: "@daily", channel: wbe, chat: a, text: Hi', "unknown channel `wbe`"),
        ('cron: "@daily", channel: web, chat: "#ops", text: Hi', "is not a chat's id"),
        ('cron: "@daily", channel: web, chat: a', "exactly one of"),
        ('cron: "@daily", channel: web, chat: a, text: Hi, prompt: Hi', "exactly one of"),
    ],
)
def test_a_mistake_is_named(tmp_path, keys, message):
    with pytest.raises(ConfigError, match=message):
        loaded(tmp_path, keys)
