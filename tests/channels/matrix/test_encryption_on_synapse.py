"""The real `draftwire run` in encrypted rooms on real Synapse, with matrix-js-sdk in its strict mode as the people."""

import asyncio
import random
from base64 import b64decode, b64encode
from itertools import dropwhile

import pytest
from vodozemac import MegolmMessage

from channels.base import Content
from channels.errors import Misconfigured
from channels.matrix.dialect import DIALECT
from tests.daemon import until
from tests.fakes.model import Answer, prose, words
from tests.real.synapse import CLIENT, SECRET

pytestmark = [pytest.mark.synapse, pytest.mark.matrix_js_sdk]
ENCRYPTION = {"encryption_secret": "a secret for tests, of 32 characters or more"}
NO_SHIELD = 0


class Room:
    """An encrypted room of Ann's, as her client shows it."""

    def __init__(self, id, ann, client, bot):
        self.id, self.ann, self.client, self.bot = id, ann, client, bot
        self._decrypted = {}

    async def say(self, text, **more):
        content = {"msgtype": "m.text", "body": text, "m.mentions": {"user_ids": [self.bot.id]}}
        return await self.client.call("send", self.id, content | more)

    async def events(self):
        return await self.ann.events(self.id, self.bot, "m.room.encrypted")

    async def shown(self):
        """The bot's messages with their edits applied. Every event must decrypt, and have no warning shield."""
        events = await self.events()
        new = [event for event in events if event["event_id"] not in self._decrypted]

        async def keys_have_come():
            results = await self.client.call("decrypt", new)
            self._decrypted |= {event["event_id"]: result for event, result in zip(new, results, strict=True)}
            return not any(result["failure"] for result in results)

        await until(keys_have_come)
        messages = {}
        for event in events:
            result, relation = self._decrypted[event["event_id"]], event["content"].get("m.relates_to", {})
            assert result["shield"] == NO_SHIELD
            if relation.get("rel_type") == "m.replace":
                messages[relation["event_id"]] |= result["content"]["m.new_content"]
            else:
                messages[event["event_id"]] = result["content"] | {"m.relates_to": relation}
        return list(messages.values())

    async def shows(self, text):
        """Waits for the message that holds this text."""

        async def found():
            return next((content for content in await self.shown() if text in content["body"]), None)

        return await until(found, 60)


@pytest.fixture
async def begin(synapse, launch, strict_client):
    async def start(**sections):
        ann, bot = await synapse.register("Ann"), await synapse.register("Bot")
        settings = ENCRYPTION | {"rate_limit": False, "draft_update_interval_ms": 50}
        settings["limits"] = {"user_messages_per_minute": 1000}
        daemon = await launch(bot, settings, wait=False, **sections)
        client = await strict_client(ann)
        room = Room(await ann.create_room(bot, encrypted=True), ann, client, bot)
        await until(lambda: client.call("isReadyFor", room.id, bot.id), 60)
        return daemon, room

    return start


async def test_a_reply_files_a_thread_and_a_command_and_a_member_who_leaves(synapse, strict_client, model, begin):
    daemon, room = await begin(agents={"default": {"tools": ["send_file"]}})
    deltas = prose(40)
    model.script = [Answer([*deltas[:20], gate := asyncio.Event(), *deltas[20:]])]
    root = await room.say("the first question")
    await room.shows("r1w18")
    gate.set()
    assert words((await room.shows("r1w39"))["body"]) == words(deltas)

    model.script = [Answer(calls=[("send_file", {"name": "out.txt", "content": "from the bot"})]), Answer(["Done."])]
    file = {"msgtype": "m.file", "body": "in.txt", "info": {"mimetype": "text/plain"}}
    await room.client.call("sendFile", room.id, file, b64encode(b"from Ann").decode())
    sent = (await room.shows("out.txt"))["file"]
    stored = await room.ann.download(sent["url"])
    assert b"from the bot" not in stored
    assert b64decode(await room.client.call("openFile", sent, b64encode(stored).decode())) == b"from the bot"
    assert "from Ann" in str(model.requests[-1])

    model.script = [Answer(["In the thread."])]
    thread = {"rel_type": "m.thread", "event_id": root, "is_falling_back": True, "m.in_reply_to": {"event_id": root}}
    await room.say("and here?", **{"m.relates_to": thread})
    assert (await room.shows("In the thread."))["m.relates_to"]["event_id"] == root
    assert "the first question" in str(model.requests[-1])
    await room.say("!help")
    await room.shows("!stop")

    bob = await synapse.register("Bob")
    bobs_client = await strict_client(bob)
    await room.ann.invite(room.id, bob)
    await bob.call("POST", f"{CLIENT}/rooms/{room.id}/join", json={})
    await until(lambda: bobs_client.call("isReadyFor", room.id, room.bot.id))
    model.script = [Answer(["Bob is here."]), Answer(["Bob has left."])]
    await room.say("who is here?")
    await room.shows("Bob is here.")
    before = await room.events()

    async def bob_reads_it():
        return not (await bobs_client.call("decrypt", before[-1:]))[0]["failure"]

    await until(bob_reads_it)
    await bob.call("POST", f"{CLIENT}/rooms/{room.id}/leave", json={})
    await room.say("and now?")
    await room.shows("Bob has left.")
    assert await daemon.stop() == 0
    # A last edit of the earlier reply may have gone out before Bob left.
    after = list(dropwhile(lambda event: "m.replace" in str(event["content"]), (await room.events())[len(before) :]))
    assert after and all(result["failure"] for result in await bobs_client.call("decrypt", after))
    assert not await room.ann.events(room.id, room.bot), "nothing went in the clear"


async def test_a_real_client_takes_keys_as_shareable_and_is_told_when_it_withholds_its_own(model, begin):
    _, room = await begin()
    await room.client.call("sendOnlyToVerified", True)
    await room.say("for verified people only")
    await room.client.call("sendOnlyToVerified", False)
    await room.shows("your app refuses me its key")
    session = (await room.events())[-1]["content"]["session_id"]
    [key] = [key for key in await room.client.call("keysFor", room.id) if key["session_id"] == session]
    assert [value for name, value in key.items() if name.endswith("shared_history")] == [True]

    model.script = [Answer(["Now I can read you."])]
    await room.say("and now?")
    await room.shows("Now I can read you.")


async def test_twenty_kills_use_no_index_twice_and_every_reply_is_finished(model, begin):
    daemon, room = await begin()
    chance = random.Random(17)
    for job in range(1, 21):
        deltas = prose(30, job)
        model.respond = lambda body, deltas=deltas: Answer(deltas, delay_s=0.01)
        asked = len(model.requests)
        await room.say(f"question {job}")
        # Some kills fall while the question or its key is being taken in, and the rest while the reply is written.
        if job % 4:
            await until(lambda asked=asked: len(model.requests) > asked, 60)
        await asyncio.sleep(chance.uniform(0, 0.3 if job % 4 else 0.05))
        await daemon.kill()
        await daemon.start()
        await room.shows(f"r{job}w29")
    assert [words(content["body"]) for content in await room.shown()] == [words(prose(30, n)) for n in range(1, 21)]
    contents = [event["content"] for event in await room.events()]
    used = [(each["session_id"], MegolmMessage.from_base64(each["ciphertext"]).message_index()) for each in contents]
    assert len(set(used)) == len(used) > 40
    assert not await room.ann.events(room.id, room.bot), "nothing went in the clear"


async def test_a_private_room_that_the_bot_makes_is_encrypted_and_readable_once_joined(synapse, strict_client, connect):
    ann, account = await synapse.register("Ann"), await synapse.register("Bot")
    client, bot = await strict_client(ann), await connect(account, **ENCRYPTION)
    route = await bot.channel.private_chat(ann.id)
    # The longest page that the dialect allows, which an edit would hold twice.
    long = "x" * (DIALECT.limits[0] - 10)
    message = await bot.channel.send(route, Content(None, "For you alone."), "nonce")
    await bot.channel.edit(route, message, Content(None, long))
    await ann.call("POST", f"{CLIENT}/rooms/{route.chat}/join", json={})
    await until(lambda: client.call("isReadyFor", route.chat, account.id))
    await Room(route.chat, ann, client, account).shows(long)


async def test_a_lost_store_needs_a_new_token_and_the_password(synapse, connect):
    async def verdict(bot):
        return str((await bot.channel.diagnose())[-1])

    account = await synapse.register("Bot")
    first = await connect(account, **ENCRYPTION)
    assert "is cross-signed" in await verdict(first)
    await first.stop()

    first.values, kept = {}, first.values
    await first.channel.open()
    assert "log in again" in await verdict(first)
    with pytest.raises(Misconfigured, match="log in again"):
        await first.channel.listen(first, {})
    assert first.values == {}

    second = await connect(await synapse.log_in(account), values=kept, **ENCRYPTION)
    assert "is cross-signed" in await verdict(second), "with the store, a new token needs no password"
    account = await synapse.log_in(account)
    third = await connect(account, identity_reset_password="not the password", **ENCRYPTION)
    assert "identity_reset_password" in await verdict(third)
    await third.stop()
    fourth = await connect(account, values=third.values, identity_reset_password=SECRET, **ENCRYPTION)
    assert "is cross-signed" in await verdict(fourth)
