"""What a person reads of a Discord message. Markup that Discord does not know, or that is left open, shows."""

import re

LINE_START = re.compile(r"(?:>>> |> )?(?:#{1,3} |-# )?")
TOKEN = re.compile(
    r"\\(?P<escaped>[^0-9A-Za-z\s])"
    r"|```(?:[\w+.#-]+\n)?\n*(?P<block>.+?)\n*```"
    r"|(?P<ticks>``?)(?P<code>.*?[^`])(?P=ticks)(?!`)"
    r"|\[(?P<label>(?:\\.|[^\]\\\n])+)\]\(<?https?://(?:[^\s()]|\([^\s()]*\))+>?\)"
    r"|<(?P<quiet>https?://[^\s>]+)>"
    r"|(?P<address>https?://[^\s<]+[^<.,:;\"')\]\s])"
    r"|\*\*(?P<bold>(?:\\.|[^\\])+?)\*\*(?!\*)"
    r"|__(?P<underlined>(?:\\.|[^\\])+?)__(?!_)"
    r"|\*(?=\S)(?P<starred>(?:\*\*|\\.|\s+(?:\\.|[^\s*\\]|\*\*)|[^\s*\\])+?)\*(?!\*)"
    r"|\b_(?P<slanted>(?:__|\\.|[^\\_])+?)_\b"
    r"|~~(?P<struck>.+?)~~"
    r"|\|\|(?P<spoiler>.+?)\|\|"
    r"|\n" + LINE_START.pattern,
    re.DOTALL,
)


def read(markdown):
    return _inline(markdown[LINE_START.match(markdown).end() :]).replace("\u200b", "")


def _inline(markdown):
    return TOKEN.sub(_token, markdown)


def _token(found):
    kind = found.lastgroup
    if kind is None:
        return "\n"
    if kind == "code":
        return re.sub(r"^ (?= *`)|(?<=`) $", "", found[kind])
    return found[kind] if kind in ("escaped", "block", "quiet", "address") else _inline(found[kind])
