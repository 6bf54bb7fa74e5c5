import pytest

from channels.contract.bot import Bot
from channels.errors import Forbidden, Gone, Misconfigured, TooLong
from channels.files import File
from channels.inbound import Route
from channels.telegram.transport import read_local_file
from tests.fakes import telegram as fake
from tests.fakes.platform import Place

CHAT = Route("1", private=True)


def png(width, height):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + width.to_bytes(4) + height.to_bytes(4)


def kinds_tried(platform):
    kinds = ("photo", "document", "audio", "voice")
    return [kind for call in platform.calls for kind in kinds if kind in call.args]


@pytest.fixture
async def platform():
    async with fake.FakeTelegram() as platform:
        yield platform


@pytest.fixture
async def bot(platform):
    async with Bot(platform) as bot:
        yield bot


@pytest.mark.parametrize(
    ("file", "kinds"),
    [
        (File("chart.png", png(800, 600), "image/png"), ["photo"]),
        (File("banner.png", png(3000, 20), "image/png"), ["photo", "document"]),
        (File("damaged.png", b"no picture", "image/png"), ["photo", "document"]),
        (File("large.png", png(800, 600) + bytes(10 * 2**20), "image/png"), ["document"]),
        (File("logo.svg", b"<svg/>", "image/svg+xml"), ["document"]),
        (File("song.mp3", b"ID3", "audio/mpeg"), ["audio"]),
        (File("answer.ogg", b"OggS", "audio/ogg; codecs=opus", voice=True), ["voice"]),
        (File("answer.wav", b"RIFF", "audio/wav", voice=True), ["document"]),
        (File('Übersicht "neu".csv', b"a,b"), ["document"]),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
async def test_a_file_is_sent_in_the_best_form_that_telegram_takes(bot, platform, file, kinds):
    sent = await bot.channel.send_file(CHAT, file, "")
    [shown] = platform.messages()
    assert (shown.id, shown.file[0], shown.file[2], kinds_tried(platform)) == (sent, file.name, file.content, kinds)


async def test_a_file_goes_to_its_topic_and_a_name_stays_on_one_line(bot, platform):
    route = Route(platform.chat_id(topic := Place(2, group=True, thread=7)), "7", reply_to="5")
    await bot.channel.send_file(route, File("a\r\nb.txt", b"text"), "")
    assert [(shown.place, shown.file[0]) for shown in platform.messages(topic)] == [(topic, "a  b.txt")]


async def test_a_chat_that_forbids_voice_notes_gets_a_document(bot, platform):
    platform.forbidden_kinds = {"voice"}
    await bot.channel.send_file(CHAT, File("answer.ogg", b"OggS", "audio/ogg", voice=True), "")
    assert (len(platform.messages()), kinds_tried(platform)) == (1, ["voice", "document"])


async def test_refusals_for_permission_size_and_emptiness(bot, platform, monkeypatch):
    monkeypatch.setattr(fake, "MAX_UPLOAD_BYTES", 10)
    platform.forbidden_kinds = {"document"}
    with pytest.raises(Forbidden, match="not enough rights to send documents"):
        await bot.channel.send_file(CHAT, File("a.txt", b"text"), "")
    with pytest.raises(TooLong):
        await bot.channel.send_file(CHAT, File("a.txt", bytes(11)), "")
    with pytest.raises(Forbidden, match="empty"):
        await bot.channel.send_file(CHAT, File("a.txt", b""), "")


async def test_a_local_servers_files_are_read_from_its_directory(platform, tmp_path):
    platform.local_dir = tmp_path
    async with Bot(platform, local_files_dir=tmp_path) as bot, Bot(platform) as without_the_key:
        await bot.listen()
        [note] = (await bot.hear("listen", file=("note.ogg", "audio/ogg", b"OggS"), voice=True)).attachments
        assert (note.voice, await bot.channel.download(note, 100)) == (True, b"OggS")
        with pytest.raises(Misconfigured, match="local_files_dir"):
            await without_the_key.channel.download(note, 100)


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("outside", Forbidden),
        ("files/../outside", Forbidden),
        ("files/link", Forbidden),
        ("files/a\0b", Forbidden),
        ("files", Gone),
        ("files/missing", Gone),
        ("files/large", TooLong),
    ],
)
def test_only_plain_files_inside_the_directory_are_read(tmp_path, path, kind):
    (tmp_path / "files").mkdir()
    (tmp_path / "outside").write_text("mine")
    (tmp_path / "files/link").symlink_to(tmp_path / "outside")
    (tmp_path / "files/large").write_bytes(bytes(11))
    with pytest.raises(kind) as raised:
        read_local_file(f"{tmp_path}/{path}", tmp_path / "files", 10)
    assert str(tmp_path) not in str(raised.value)
