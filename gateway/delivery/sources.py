"""Lists the pages that a search found, under the answer."""

import re
from urllib.parse import quote

from config.language import tr
from providers.messages import AssistantMessage, Citation

MAX_TITLE_CHARS = 80
_MARKUP = re.compile(r"[\\`*_~\[\]<>&|$]")


def source_list(message: AssistantMessage) -> str:
    """Markdown, numbered in the provider's order because the text may refer to "[2]". Empty if the text links all."""
    if all(citation.url in message.text for citation in message.citations):
        return ""
    return "\n".join([tr("Sources:"), *(f"{n}. {_link(citation)}" for n, citation in enumerate(message.citations, 1))])


def _link(citation: Citation) -> str:
    title = " ".join(citation.title.split()) or citation.url.partition("://")[2]
    if len(title) > MAX_TITLE_CHARS:
        title = title[: MAX_TITLE_CHARS - 1] + "…"
    # The page's author chose its title and address, so neither may act as markup.
    title = _MARKUP.sub(lambda character: f"&#{ord(character[0])};", title)
    return f"[{title}]({quote(citation.url, safe=':/?#@!&+,;=%')})"
