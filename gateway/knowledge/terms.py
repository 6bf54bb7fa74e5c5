"""Turns text in any language into the terms by which it is found. The language need not be known.

A word gives itself and each run of four letters in it, which matches other forms of the word and the parts of a
compound. Scripts without spaces give each character and each pair.
"""

import unicodedata
from functools import lru_cache

import regex

RUN = 4
MAX_WORD_CHARS = 64
"""Anything longer is data, such as base64."""
_UNSPACED = (
    r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
    r"&&[\p{L}\p{M}\p{Nl}]]"
)
_STRETCH = regex.compile(rf"({_UNSPACED}+)|([[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]+)", regex.V1)
_CHARACTER = regex.compile(r"\X")
_OPTIONAL = regex.compile(r"[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u065f\u0670\u00ad\u200c\u200d\ufe0f]")
"""What people type or leave out as they please: accents, Hebrew and Arabic vowels, and invisible joiners."""
_SAME_LETTER = str.maketrans("ıىیکة", "iييكه")


def terms_in(text: str) -> str:
    """With spaces between them."""
    return " ".join([_of_word(word) if len(word) <= MAX_WORD_CHARS else _terms_of(word) for word in text.split()])


def _terms_of(word: str) -> str:
    plain = _OPTIONAL.sub("", unicodedata.normalize("NFKD", word).casefold()).translate(_SAME_LETTER)
    terms: list[str] = []
    for unspaced, spaced in _STRETCH.findall(unicodedata.normalize("NFC", plain)):
        if unspaced:
            characters = _CHARACTER.findall(unspaced)
            terms += characters
            terms += map(str.__add__, characters, characters[1:])
        elif spaced.isdecimal():
            terms.append("".join(str(int(digit)) for digit in spaced[:MAX_WORD_CHARS]))
        elif len(spaced) <= MAX_WORD_CHARS:
            marked = f"_{spaced}_"
            terms.append(marked)
            if len(marked) > RUN:
                terms += (marked[start : start + RUN] for start in range(len(marked) - RUN + 1))
    return " ".join(terms)


_of_word = lru_cache(maxsize=20_000)(_terms_of)
