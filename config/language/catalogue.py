"""Reads the gettext catalogues. They are read as they are written, so nothing has to be compiled."""

import gettext
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from string import Formatter

ENGLISH = "en"
SHIPPED = ("de", "es", "ja", "pt", "ru", "zh")
FOLDER = Path(__file__).with_name("catalogues")
TEMPLATE = FOLDER / "draftwire.pot"


@dataclass(frozen=True, slots=True)
class Catalogue:
    sentences: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The translation of each English sentence: one form, or one for each plural form."""
    plural_forms: int = 2
    plural_form: Callable[[int], int] = lambda count: int(count != 1)


def read_catalogue(code: str) -> Catalogue:
    """A language that is not shipped has an empty one, with the plural forms of English."""
    if code not in SHIPPED:
        return Catalogue()
    import polib

    file = polib.pofile(str(FOLDER / f"{code}.po"), encoding="utf-8")
    forms, rule = re.findall(r"=(.+?);", file.metadata["Plural-Forms"])
    sentences = {
        entry.msgid: tuple(entry.msgstr_plural.values()) or (entry.msgstr,) for entry in file.translated_entries()
    }
    # polib leaves the file in a reference cycle, where its entries would stay until a full garbage collection.
    file.clear()
    return Catalogue(sentences, int(forms), gettext.c2py(rule))


catalogue = cache(read_catalogue)


@cache
def all_sentences() -> dict[str, tuple[str, ...]]:
    """Each sentence with its English forms: itself, and its plural if it has one."""
    import polib

    entries = polib.pofile(str(TEMPLATE), encoding="utf-8")
    return {entry.msgid: tuple(filter(None, (entry.msgid, entry.msgid_plural))) for entry in entries}


def best_match(tag: str, codes: Collection[str]) -> str | None:
    """The code that serves a language tag as platforms write it, such as `pt` for `pt-BR`."""
    tag = tag.strip().lower().replace("_", "-")
    return next((code for code in (tag, tag.partition("-")[0]) if code in codes), None)


def placeholders(text: str) -> set[str]:
    """Each as it is written, such as `{count:,}`. Raises `ValueError` for a brace that is not matched."""
    return {
        "{" + name + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "") + "}"
        for _, name, spec, conversion in Formatter().parse(text)
        if name is not None
    }


def allowed_placeholders(text: str) -> set[str]:
    """Those of an English sentence. Another wording may leave out the comma that groups a number's digits."""
    written = {each for form in all_sentences()[text] for each in placeholders(form)}
    return written | {each.replace(":,", ":").replace(":}", "}") for each in written}
