"""Puts what the gateway itself says in a chat into the reader's language.

The source holds each sentence in English, inside `tr` or `tr_count`. A job runs inside `speaking`, so the code that it
calls needs no language passed to it. Anywhere else, such as in a command of the CLI, a sentence stays English.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Self

from config.language.catalogue import ENGLISH, SHIPPED, Catalogue, best_match, catalogue, read_catalogue


@dataclass(frozen=True, slots=True)
class Language:
    code: str = ENGLISH
    overrides: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)
    """The operator's own wording, by language and English sentence: one form, or one for each plural form."""

    @property
    def available(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((ENGLISH, *SHIPPED, *self.overrides)))

    def preferring(self, tags: Iterable[str | None]) -> Self:
        """The first of these languages that is available, or else this one."""
        matches = (best_match(tag, self.available) for tag in tags if tag)
        return replace(self, code=next(filter(None, matches), self.code))

    @property
    def general(self) -> str:
        """Its code without a region."""
        return self.code.partition("-")[0]

    def wording(self, text: str, count: int = 1) -> str | None:
        """With its placeholders still in it. None if the English sentence stands."""
        return self.wording_from(catalogue(self.general), text, count)

    def wording_from(self, shipped: Catalogue, text: str, count: int = 1) -> str | None:
        sources = self.overrides.get(self.code, {}), self.overrides.get(self.general, {}), shipped.sentences
        forms = next((source[text] for source in sources if text in source), None)
        return forms[min(shipped.plural_form(count), len(forms) - 1)] if forms else None


class Translated(str):
    """A text for the chat that remembers its English wording, for when the model, the log or the API gets it too."""

    english: str

    @classmethod
    def of(cls, text: str, english: str) -> str:
        if text == english:
            return english
        translated = cls(text)
        translated.english = english
        return translated

    def __str__(self) -> Self:
        """So that the message of an exception keeps both wordings."""
        return self


_current = ContextVar("language", default=Language())  # noqa: B039
current_language = _current.get


@contextmanager
def speaking(language: Language) -> Iterator[None]:
    """Tasks that are started inside it keep its language."""
    token = _current.set(language)
    try:
        yield
    finally:
        _current.reset(token)


def tr(text: str, /, **values: object) -> str:
    """Translates a sentence, and fills in its `{placeholders}`."""
    return _filled(current_language().wording(text), text, values)


def tr_count(one: str, many: str, count: int, /, **values: object) -> str:
    """Like `tr`, for a sentence whose form depends on `{count}`."""
    return _filled(current_language().wording(one, count), one if count == 1 else many, {"count": count, **values})


def in_every_language(texts: Iterable[str]) -> dict[str, dict[str, str]]:
    """Translations by language and sentence, for a menu that a platform keeps."""
    current, sentences, menus = current_language(), list(texts), {}
    for code in current.available:
        language = replace(current, code=code)
        # The catalogue is not kept, because the bot may never speak this language.
        shipped = read_catalogue(language.general)
        menus[code] = {text: language.wording_from(shipped, text) or text for text in sentences}
    return menus


def sentence(text: str) -> str:
    """Marks a constant for the catalogues. The code that says it passes it to `tr`."""
    return text


def english(text: str) -> str:
    return text.english if isinstance(text, Translated) else text


def joined(separator: str, texts: Sequence[str]) -> str:
    """Like `str.join`, but `english` works on the result."""
    return Translated.of(separator.join(texts), separator.join(map(english, texts)))


def _filled(wording: str | None, text: str, values: Mapping[str, object]) -> str:
    in_english = {name: english(value) if isinstance(value, str) else value for name, value in values.items()}
    # A text with no values may come from a plugin, and its braces are then no placeholders.
    original = text.format_map(in_english) if values else text
    if wording is None and not values:
        return original
    return Translated.of((wording or text).format_map(values), original)
