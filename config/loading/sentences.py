"""Checks the `language` keys, and the operator's own wording under `sentences`."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from config.language import Language
from config.language.catalogue import all_sentences, allowed_placeholders, best_match, catalogue, placeholders
from config.mistakes import Key, Mistake
from config.schema.root import Settings


def language_mistakes(settings: Settings) -> Iterator[Mistake]:
    available = Language(overrides=settings.sentences).available
    chosen: dict[Key, str | None] = {("language",): settings.language}
    for name, channel in settings.channels.items():
        chosen["channels", name, "language"] = channel.language
        chosen |= {("channels", name, "chats", id, "language"): chat.language for id, chat in channel.chats.items()}
    for key, tag in chosen.items():
        if tag and not best_match(tag, available):
            yield Mistake(key, f"unknown language; choose from {', '.join(available)}, or add one under `sentences`")
    for code, wordings in settings.sentences.items():
        if not re.fullmatch(r"[a-z]{2,3}(-[a-z0-9]{2,8})*", code):
            yield Mistake(("sentences", code), "expected a language's code, such as `en`, with its sentences under it")
            continue
        for text, forms in wordings.items():
            if fault := wording_fault(code, text, forms):
                yield Mistake(("sentences", code, text), fault)


def wording_fault(code: str, text: str, forms: Sequence[str]) -> str | None:
    """Why these forms cannot stand for this English sentence."""
    if text not in all_sentences():
        close = get_close_matches(text[:300], all_sentences(), n=1)
        return "unknown sentence; " + (f'did you mean "{close[0]}"?' if close else "`draftwire sentences` lists them")
    if not forms or not all(form.strip() for form in forms):
        return "the wording is empty"
    if len(forms) > 1 and len(all_sentences()[text]) == 1:
        return "this sentence has no plural, so give one wording and not a list"
    if len(forms) not in (1, expected := catalogue(code.partition("-")[0]).plural_forms):
        return f"give one wording, or a list with each of this language's plural forms ({expected})"
    try:
        used = {each for form in forms for each in placeholders(form)}
    except ValueError:
        return "a brace is not matched; write {{ or }} for a brace of your own"
    if unknown := sorted(used - allowed_placeholders(text)):
        known = ", ".join(sorted(placeholders(all_sentences()[text][-1]))) or "none"
        return f"unknown placeholder {unknown[0]}; this sentence has {known}"
    return None
