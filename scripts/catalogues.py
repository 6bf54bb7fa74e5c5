"""Finds the sentences in the source, and brings the template and the catalogues up to date with them.

Run it as `uv run python -m scripts.catalogues`, and then fill in each empty `msgstr`.

The catalogues are gettext files in `config/language/catalogues/`, which are read as they are. To ship another language,
copy a `.po` file, set its `Language` and `Plural-Forms`, translate it, and add its code to `SHIPPED`.

The source marks a sentence in one of these ways:

- in Python, `tr("{name} is empty.", name=file.name)` or `tr_count(one, many, count)`
- in a Python constant, `sentence("Stopped.")`, which is passed to `tr` when it is said
- in the web chat's page and scripts, `{{New chat}}` and `tr("Remove {name}", { name })`

Never compare or store a translated sentence as a key. Where the model, the log or the API gets the same words as the
chat, pass them through `english`.
"""

import ast
from collections.abc import Iterator
from pathlib import Path

import polib

from config.language.catalogue import FOLDER, SHIPPED, TEMPLATE, catalogue
from gateway.http.assets import IN_PAGE, IN_SCRIPT

ROOT = Path(__file__).parent.parent
PACKAGES = ("gateway", "channels", "config")
MARKERS = {"tr": 1, "sentence": 1, "tr_count": 2}
"""How many of each function's first arguments are forms of a sentence."""


def sentences_in_source() -> dict[tuple[str, ...], list[str]]:
    """The English forms of each sentence, with the files that hold it."""
    found: dict[tuple[str, ...], list[str]] = {}
    for package in PACKAGES:
        for path in sorted((ROOT / package).rglob("*")):
            for forms in dict.fromkeys(_sentences_in(path)):
                found.setdefault(forms, []).append(path.relative_to(ROOT).as_posix())
    return found


def _sentences_in(path: Path) -> Iterator[tuple[str, ...]]:
    if pattern := {".html": IN_PAGE, ".js": IN_SCRIPT}.get(path.suffix):
        yield from ((text,) for text in pattern.findall(path.read_text("utf-8")))
    elif path.suffix == ".py" and "config.language" in (source := path.read_text("utf-8")):
        calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
        for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset)):
            forms = call.args[: MARKERS.get(ast.unparse(call.func), 0)]
            if any(isinstance(form, ast.JoinedStr) for form in forms):
                raise ValueError(f"{path}:{call.lineno}: an f-string cannot be translated; use placeholders")
            if texts := tuple(str(form.value) for form in forms if isinstance(form, ast.Constant)):
                yield texts


def _entries(plural_forms: int, old: polib.POFile) -> Iterator[polib.POEntry]:
    known = {entry.msgid: entry for entry in old}
    for (text, *plural), files in sentences_in_source().items():
        entry = known.get(text) or polib.POEntry(msgid=text, flags=["python-brace-format"] if "{" in text else [])
        entry.occurrences = [(file, "") for file in files]
        if plural:
            entry.msgid_plural = plural[0]
            entry.msgstr_plural = entry.msgstr_plural or dict.fromkeys(range(plural_forms), "")
        yield entry


def _update(path: Path, plural_forms: int) -> polib.POFile:
    file = polib.pofile(str(path), wrapwidth=0)
    file[:] = list(_entries(plural_forms, file))
    file.save(newline="\n")
    return file


def main() -> None:
    print(f"{len(_update(TEMPLATE, 2))} sentences")
    for code in SHIPPED:
        file = _update(FOLDER / f"{code}.po", catalogue(code).plural_forms)
        print(f"{code}: {len(file.untranslated_entries())} to translate")


if __name__ == "__main__":
    main()
