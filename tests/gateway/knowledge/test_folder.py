"""A folder's index on disk, with the real readers."""

import asyncio
import os

import pytest
from reportlab.pdfgen.canvas import Canvas

from config.schema.root import Settings
from gateway.knowledge import tools
from gateway.knowledge.files import read_file
from gateway.knowledge.library import open_folder, sweep_indexes
from gateway.knowledge.passages import passages_of
from gateway.readers.readers import Readers
from gateway.readers.reading import Reading, Unreadable
from gateway.tools.errors import ToolError
from tests.daemon import until

NOTHING = "Nothing was found. Try other words."


@pytest.fixture
def docs(tmp_path):
    (tmp_path / "docs").mkdir()
    return tmp_path / "docs"


@pytest.fixture
async def indexed(docs, tmp_path):
    """`await indexed()` opens the folder as a new process would, and brings it up to date."""
    readers = Readers(Settings)

    async def open_it(name="docs", **others):
        settings = Settings(knowledge={"docs": {"path": docs}, **others}, storage={"cache_dir": tmp_path / "cache"})
        folder = open_folder(name, settings, readers)
        while await folder.step():
            pass
        return folder

    yield open_it
    await readers.close()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def first_source(folder, query):
    return tools.search([folder], query).partition("\n")[0]


async def test_any_language_is_found_by_other_forms_of_its_words(docs, indexed):
    languages = {
        "de": ("Die Reisekostenabrechnung ist monatlich einzureichen.", "Abrechnung der Reisekosten"),
        "fr": ("Les congés sont validés par le responsable.", "CONGE"),
        "ru": ("Сотрудникам положен оплачиваемый отпуск.", "сколько дней отпуска"),
        "tr": ("İzinlerinizi yöneticinize bildirin.", "izin"),
        "ar": ("يحق للموظفين الحصول على الإِجَازَة السنوية", "اجازة الموظف"),
        "hi": ("कर्मचारियों को छुट्टियाँ मिलती हैं।", "कर्मचारी छुट्टी"),
        "zh": ("员工每年享有二十天带薪年假。", "年假有几天"),
        "ja": ("パスワードは毎月変更してください。", "ﾊﾟｽﾜｰﾄﾞの変更"),
        "ko": ("직원은 휴가를 신청할 수 있습니다.", "휴가 신청"),
        "th": ("พนักงานมีสิทธิลาพักร้อนปีละสิบวัน", "ลาพักร้อนได้กี่วัน"),
    }
    write(docs, {f"{name}.txt": text for name, (text, _) in languages.items()})
    folder = await indexed()
    found = {name: first_source(folder, query) for name, (_, query) in languages.items()}
    assert found == {name: f"[Source: docs/{name}.txt#1]" for name in languages}
    assert tools.search([folder], '*:* "(^') == NOTHING


async def test_a_passage_has_its_heading_or_page(docs, indexed):
    write(docs, {"hr/leave.md": "# Leave\n## Annual\nTwenty days.\n```\n# no heading\n```\n## Sick\nSee a doctor."})
    write(docs, {"page.html": "<html><body><p class='zebra'>Bicycles go in the cellar.</p></body></html>"})
    canvas = Canvas(str(docs / "rules.pdf"))
    for text in ("Welcome to the firm.", "Parking is forbidden."):
        canvas.drawString(72, 700, text)
        canvas.showPage()
    canvas.save()
    folder = await indexed()
    assert first_source(folder, "doctor") == "[Source: docs/hr/leave.md#2 | Leave > Sick]"
    assert first_source(folder, "parking") == "[Source: docs/rules.pdf#2 | Page 2]"
    assert (first_source(folder, "bicycle"), first_source(folder, "zebra")) == ("[Source: docs/page.html#1]", NOTHING)


@pytest.mark.parametrize(
    ("header", "row"),
    [("item,price", "nail {0},{0}"), ("| item |\n|---|", "| nail {0} |"), ("1: item | price", "{0}: nail | 2")],
)
def test_each_part_of_a_long_table_has_its_header(header, row):
    rows = [row.format(number) for number in range(500)]
    passages = list(passages_of("\n".join([header, *rows]), is_table="," in header))
    assert len(passages) > 2
    assert all(each.text.startswith(f"{header}\n") for each in passages)
    assert [line for each in passages for line in each.text.removeprefix(f"{header}\n").split("\n")] == rows


def test_a_slide_stays_whole_and_apart():
    text = "[Slide 1]\n## Price: 40\n[Slide 2]\n[This slide is hidden.]\n## Old price: 25"
    assert list(passages_of(text)) == [
        ("Slide 1", "## Price: 40"),
        ("Slide 2", "[This slide is hidden.]\n## Old price: 25"),
    ]


async def test_results_are_bounded_and_a_long_document_is_read_in_turns(docs, indexed):
    write(docs, {"long.txt": " ".join(f"Rule {number} is about leave." for number in range(2000))})
    folder = await indexed()
    assert 6000 < len(tools.search([folder], "leave")) <= 8000
    source, read = "long.txt", ""
    while source:
        part = tools.read([folder], source)
        assert len(part) <= tools.READ_CHARS
        read += part
        source = part.partition("The document goes on. Read ")[2].removesuffix("]")
    assert all(f"Rule {number} is" in read for number in range(2000))


async def test_changes_are_followed_and_a_restart_reads_only_those(docs, indexed, monkeypatch):
    write(docs, {"a.txt": "apples", "b.txt": "bananas", "c.txt": "cherries"})
    folder = await indexed()
    before = (docs / "a.txt").stat()
    write(docs, {"a.txt": "quince"})
    os.utime(docs / "a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    (docs / "b.txt").unlink()
    assert tools.search([folder], "bananas") == NOTHING
    read = []
    monkeypatch.setattr("gateway.knowledge.folder.read_file", lambda *file: read.append(file[1]) or read_file(*file))
    await indexed()
    await folder.step()
    assert (read, sorted(folder.entries)) == (["a.txt"], ["a.txt", "c.txt"])
    assert (first_source(folder, "quince"), first_source(folder, "apples")) == ("[Source: docs/a.txt#1]", NOTHING)


async def test_a_damaged_index_is_made_again(docs, indexed, tmp_path):
    write(docs, {"a.txt": "apples"})
    await indexed()
    next((tmp_path / "cache").glob(".knowledge/*/meta.json")).write_text("{")
    assert "apples" in tools.search([await indexed()], "apples")


async def test_an_index_goes_once_no_configuration_that_shares_the_cache_names_it(docs, indexed, tmp_path):
    write(docs, {"a.txt": "apples"})
    await indexed()
    [lock] = (tmp_path / "cache").glob(".knowledge/*.lock")
    storage = {"cache_dir": tmp_path / "cache"}
    naming, other = Settings(knowledge={"docs": {"path": docs}}, storage=storage), Settings(storage=storage)
    os.utime(lock, (0, 0))
    sweep_indexes(naming)
    sweep_indexes(other)
    assert lock.with_suffix("").exists()
    os.utime(lock, (0, 0))
    sweep_indexes(other)
    assert list(lock.parent.iterdir()) == [lock]
    assert "apples" in tools.search([await indexed()], "apples")


async def test_a_file_that_becomes_unreadable_is_named_and_its_old_text_goes(docs, indexed):
    write(docs, {"hr/a.pdf": "apples"})
    folder = await indexed()
    write(docs, {"hr/a.pdf": "%PDF-1.7 broken"})
    await folder.step()
    assert [problem.split(":")[0] for problem in folder.problems] == ["hr/a.pdf"]
    assert (folder.progress, tools.search([folder], "apples")) == ("0 of 1 files are indexed", NOTHING)


async def test_nothing_hidden_or_outside_is_read(docs, indexed, tmp_path):
    write(tmp_path, {"out/a.txt": "salary", "docs/.env": "salary", "docs/.git/a": "salary", "docs/hr/a.txt": "salary"})
    (docs / "file.txt").symlink_to(tmp_path / "out/a.txt")
    (docs / "folder").symlink_to(tmp_path / "out")
    os.mkfifo(docs / "pipe")
    folder = await indexed(hr={"path": docs / "hr", "allow_from": ["7"]})
    assert (folder.entries, len(folder.problems)) == ({}, 2)
    for path in ("file.txt", "folder/a.txt", "../out/a.txt", ".env", "pipe", str(tmp_path / "out/a.txt")):
        with pytest.raises(Unreadable):
            read_file(docs, path)
        with pytest.raises(ToolError):
            tools.read([folder], f"docs/{path}")


async def test_a_mounted_config_map_is_read(docs, indexed):
    write(docs, {"..2027_01_02/a.txt": "apples"})
    (docs / "..data").symlink_to("..2027_01_02")
    (docs / "a.txt").symlink_to("..data/a.txt")
    folder = await indexed()
    assert (first_source(folder, "apples"), folder.problems) == ("[Source: docs/a.txt#1]", [])


async def test_a_small_folder_is_not_drowned_by_a_large_one(docs, indexed, tmp_path):
    write(docs, {f"{number}.txt": f"Report {number}" + " on bicycles" * (number < 9) for number in range(40)})
    write(tmp_path, {"small/a.txt": "Parking bicycles"})
    folders = [await indexed(), await indexed("small", small={"path": tmp_path / "small"})]
    assert tools.search(folders, "parking bicycles").startswith("[Source: small/a.txt#1]")


async def test_slow_files_hold_up_no_other_change(docs, indexed, monkeypatch):
    write(docs, {"gone.txt": "bananas"})
    folder, may_end, read = await indexed(), asyncio.Event(), Readers.read

    async def slowly(readers, file, **options):
        if file.name.startswith("slow"):
            await may_end.wait()
            return await read(readers, file, **options)
        return Reading(file.content.decode())

    monkeypatch.setattr(Readers, "read", slowly)
    monkeypatch.setattr("gateway.knowledge.folder.SLOW_S", 0.2)
    write(docs, {"a.txt": "apples", "slow1.txt": "cherries", "slow2.txt": "cherries"})
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(folder.step())
        await until(lambda: "a.txt" in folder.entries)
        write(docs, {"b.txt": "quince"})
        (docs / "gone.txt").unlink()
        await until(lambda: sorted(folder.entries) == ["a.txt", "b.txt"])
        may_end.set()
    while await folder.step():
        pass
    assert folder.progress == "4 of 4 files are indexed" and len(folder.entries) == 4
