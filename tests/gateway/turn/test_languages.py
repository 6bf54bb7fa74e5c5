"""The gateway's own words follow the person, and stay English for the model."""

import asyncio
import json
from dataclasses import replace

from channels.base import Content
from tests.conftest import only
from tests.daemon import until
from tests.fakes.model import Answer
from tests.gateway.desk import DM, ROOM, with_private_chats

BOT = {"type": "telegram", "token": "1:a", "allow_from": ["*"]}


async def say(desk, language, *arguments, **fields):
    message = desk.message(*arguments, **fields)
    await desk.intake.receive(replace(message, sender=replace(message.sender, language=language)))


async def ask(desk, language, text, chat=DM, **fields):
    await say(desk, language, text, chat, **fields)
    await desk.idle()
    return desk.shown(chat)[-1]


async def button(desk, label, chat):
    def find():
        shown = [each for each in desk.channel.chats[chat].values() if isinstance(each, Content)]
        return next((button.command for each in shown for button in each.buttons if button.label == label), None)

    return await until(find)


async def test_people_in_one_chat_are_each_answered_in_their_own_language(open_desk):
    desk = await open_desk(BOT, language="es", sentences={"en": {"There is no reply to stop.": "All quiet."}})
    said = [await ask(desk, tag, "/stop", ROOM, user=str(user)) for user, tag in enumerate(("ja", "en-GB", "fr"), 1)]
    assert said == ["停止できる返信はありません。", "All quiet.", "No hay ninguna respuesta que detener."]


async def test_a_change_of_language_does_not_repeat_a_notice_that_is_said_once(open_desk):
    desk = await open_desk(BOT)
    await ask(desk, "de", "/stop")
    await ask(desk, "ru", "/stop")
    assert desk.shown() == ["Es gibt keine Antwort, die sich stoppen ließe."]


async def test_a_reply_keeps_its_language_across_a_crash(open_desk, model):
    desk = await open_desk(BOT)
    model.script = [Answer(["One ", asyncio.Event()]), Answer(["Two ", asyncio.Event()])]
    await say(desk, "ru", "go")
    await desk.sees("One")
    await desk.restart()
    await desk.sees("Two")
    await say(desk, "en", await button(desk, "Стоп", DM), clicked=True)
    await desk.idle()
    assert desk.shown()[-1].endswith("Остановлено.")


async def test_the_model_gets_a_file_note_in_english(open_desk, model):
    desk = await open_desk(BOT, sentences={"de": {"I found no text in {name}.": "Kein Text: {name}"}})
    files = desk.file("a.txt", b" \n"), desk.file("b.pdf", b"%PDF-1.7 broken", "application/pdf")
    model.script = [Answer(["Fine."])]
    shown = await ask(desk, "de", "read these", files=files)
    assert "Kein Text: a.txt" in shown and "b.pdf konnte nicht gelesen werden" in shown
    request = json.dumps(model.requests[-1])
    assert "I found no text in a.txt." in request and "b.pdf could not be read" in request
    assert "Kein" not in request and "konnte" not in request


async def test_a_schedule_is_confirmed_to_the_person_and_to_the_model_in_different_languages(open_desk, model):
    desk = await open_desk(BOT, agents={"default": {"tools": ["schedule_*"]}})
    model.script = [Answer(calls=[("schedule_create", {"text": "tea", "at": "2030-01-07T09:00"})]), Answer(["Ok."])]
    assert "定时任务 1 已设定为 2030-01-07 星期一 09:00（UTC）。" in await ask(desk, "zh-hans", "remind me")
    assert model.requests[-1]["messages"][-1]["content"] == "Schedule 1 is set for Monday 2030-01-07 at 09:00 (UTC)."


async def test_an_approver_and_the_asker_each_read_a_request_in_their_own_language(open_desk, model):
    agents = {"default": {"tool_policy": {"*": "ask"}}}
    desk = await open_desk(BOT | {"approvers": ["3"], "language": "es"}, agents=agents)
    with_private_chats(desk)
    model.script = [Answer(calls=[("current_time", {})]), Answer(["Done."])]
    await say(desk, "de", "go")
    await say(desk, "de", (await button(desk, "Ablehnen", "1")).replace("deny", "approve"), clicked=True)
    await say(desk, "ja", await button(desk, "Aprobar", "3"), "3", user="3", clicked=True)
    await desk.idle()
    assert desk.shown()[0] == "Darf ich current_time ausführen?\n\nGenehmigt von User3."
    assert desk.shown("3")[0].endswith("¿Puedo ejecutar current_time?\n\nAprobado por User3.")


async def test_a_stranger_is_welcomed_in_their_own_language(open_desk):
    desk = await open_desk(BOT | {"allow_from": [], "admins": ["9"], "pairing": True})
    with_private_chats(desk)
    assert (await ask(desk, "pt-br", "olá")).startswith("Este bot é privado.")
    await desk.restart()
    assert await ask(desk, "de", await button(desk, "Admit", "9"), "9", user="9") == "User1 (1) ist zugelassen."
    assert desk.shown()[-1].startswith("Seu acesso foi liberado.")


@only("telegram")
async def test_telegram_gives_the_language_and_keeps_a_menu_for_each(begin, platform):
    scene = await begin(language="de")
    platform.languages[1] = "es"
    await platform.say("/help")
    await scene.sees("Escríbeme y te responderé.")
    await until(lambda: len(platform.menus) == 7)
    described = [platform.menus[code]["help"] for code in ("", "en", "zh")]
    assert described == ["Die Befehle auflisten", "List the commands", "列出命令"]


@only("discord")
async def test_discord_gives_the_language_with_a_slash_command(begin, platform):
    scene = await begin(language="de")
    command = (await until(lambda: platform.commands))["help"]
    assert command["description"] == "Die Befehle auflisten"
    assert command["description_localizations"]["pt-BR"] == "Listar os comandos"
    platform.languages[1] = "es-419"
    await platform.slash("help")
    await scene.sees("Escríbeme y te responderé.")
    await platform.say("!help")
    await scene.sees("Schreib mir, und ich antworte.")
