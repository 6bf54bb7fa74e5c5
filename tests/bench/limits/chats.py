"""What people write in chats, and what a question draws on."""

import asyncio

from gateway.inbox import lanes
from gateway.notices import QUEUE_FULL
from gateway.quoting import MAX_EARLIER_CHARS
from gateway.store.database import create_database
from gateway.store.pairings import MAX_WAITING, REQUESTS_AN_HOUR
from gateway.store.tables import counters, pairings
from gateway.turn import history
from gateway.turn.question.attachments import MAX_FILES
from tests.bench.limits.files import image
from tests.bench.limits.trial import ANSWER, WAIT_S
from tests.daemon import until
from tests.fakes.discord import FakeDiscord
from tests.fakes.model import Answer
from tests.fakes.platform import Place

REPLIES_IN_A_CHAT = 8
LONG = "🙂" + "word " * 800


async def prepare(trial, stack):
    private = trial.servers["private"] = await stack.enter_async_context(FakeDiscord())
    private.metered = False
    settings = {"admins": [private.user_id(3)], "pairing": True, "rate_limit": False}
    return {"channels": {"private": private.config() | settings}}


async def strangers(trial):
    """One more asks than may in an hour. In the next hour the list has room for only one of two."""
    platform = trial.servers["private"]

    async def passed_on(count):
        users = [next(trial.chats) for _ in range(count)]
        for user in users:
            await platform.say("let me in", Place(user), user=user)
        await until(lambda: all(platform.text(Place(user)) for user in users), WAIT_S)
        return sum("asked its admins" in platform.text(Place(user)) for user in users)

    def an_hour_later(db):
        db.execute(counters.update().values(expires_at=0))
        row = db.execute(pairings.select()).first()._asdict()
        missing = range(MAX_WAITING - REQUESTS_AN_HOUR - 1)
        db.execute(pairings.insert(), [row | {"person": str(n), "code": str(n)} for n in missing])

    await platform.connected.wait()
    at_first = await passed_on(REQUESTS_AN_HOUR + 1)
    await (database := create_database(trial.daemon.config["storage"]["url"])).open()
    await database.run(an_hour_later)
    await database.close()
    return (at_first, await passed_on(2)) != (REQUESTS_AN_HOUR, 1)


async def full_queue(trial, people, *, in_group=False, has_latecomer=False):
    """They all write on while their first questions are held up, and then one message is too many."""
    users, gate, platform = [next(trial.chats) for _ in range(people + has_latecomer)], asyncio.Event(), trial.platform
    places = {user: Place(users[0], group=True) if in_group else Place(user) for user in users}
    # Past a group's replies at a time, a first question would be among the waiting messages.
    askers = users[: min(people, REPLIES_IN_A_CHAT) if in_group else people]
    trial.model.respond = lambda body: Answer([gate, ANSWER])
    for user in askers:
        await platform.say("first", places[user], user=user)
    # The summary of an earlier input may still be asked for, with no tools.
    await until(lambda: sum("tools" in each for each in trial.model.requests) == len(askers), WAIT_S)
    for user in users[:people]:
        for _ in range(lanes.MAX_WAITING_OF_AUTHOR):
            await platform.say(LONG, places[user], user=user)
        await until(lambda: not platform.updates, WAIT_S)
    await platform.say("too many", places[users[-1]], user=users[-1])
    await until(lambda: QUEUE_FULL in platform.text(places[users[-1]]), WAIT_S)
    gate.set()
    await until(lambda: sum(ANSWER in each.text for each in platform.screen.values()) == len(askers) + people, WAIT_S)
    questions = [str(each["messages"][-1]) for each in trial.model.requests if "tools" in each]
    read = sum(each.count("word " * 799) for each in questions)
    return read != people * lanes.MAX_WAITING_OF_AUTHOR or any("too many" in each for each in questions)


async def album(trial, count):
    chat = next(trial.chats)
    for number in range(count - 1):
        await trial.platform.say("", Place(chat), user=chat, file=(f"{number}.txt", "text/plain", b"inside"), album="a")
    seen = await trial.ask(chat=chat, file=("last.txt", "text/plain", b"inside"), album="a")
    return seen.asked.count("inside") != MAX_FILES or ("Only 10 files" in seen.shown) != (count > MAX_FILES)


async def quoting(trial, length):
    place = Place(chat := next(trial.chats), group=True)
    earlier = await trial.platform.say("x" * length, place, user=next(trial.chats), mention=False)
    await trial.platform.say("read", place, user=chat, reply_to=earlier)
    await until(lambda: ANSWER in trial.platform.text(place), WAIT_S)
    asked = str(trial.model.requests[-1])
    return "x" * MAX_EARLIER_CHARS not in asked or ("[cut off]" in asked) != (length > MAX_EARLIER_CHARS)


async def earlier_images(trial):
    chat, counts = next(trial.chats), []
    for number in range(history.MAX_IMAGES + 2):
        seen = await trial.ask(chat=chat, file=("a.png", "image/png", image(10 + number, "PNG")))
        counts.append(seen.asked.count("data:image/"))
    # A question also has its own image.
    return max(counts) != history.MAX_IMAGES + 1


def inputs(trial):
    return {
        "100 waiting messages of one person, and one more": lambda: full_queue(trial, 1),
        "1,000 waiting messages in a group, and one more": lambda: full_queue(
            trial, 10, in_group=True, has_latecomer=True
        ),
        "10 pairing requests an hour, 50 waiting, and more": lambda: strangers(trial),
        "10 files in one question": lambda: album(trial, MAX_FILES),
        "11 files in one question": lambda: album(trial, MAX_FILES + 1),
        "a quoted message of 4,000 characters": lambda: quoting(trial, MAX_EARLIER_CHARS),
        "a quoted message of one character more": lambda: quoting(trial, MAX_EARLIER_CHARS + 1),
        "20 earlier images, and one more": lambda: earlier_images(trial),
    }


def long_inputs(trial):
    people = lanes.MAX_WAITING // lanes.MAX_WAITING_OF_AUTHOR
    return {"20,000 waiting messages, and one more": lambda: full_queue(trial, people, has_latecomer=True)}
