"""Where a fenced code block ends.

In CommonMark the first bare fence ends it. Models, though, put a whole Markdown file with fences of its own between
three backticks, so fences inside are counted: one that names a language opens an inner block. In a Markdown file a bare
one does too, if it stands where code would be introduced and code follows at once.
"""

import re
from typing import NamedTuple

OPENING = re.compile(r"(`{3,}+(?!.*`)|~{3,})(?:[ \t]+(?=\S+\s*$))?(?:([\w+#.-]{1,30})(?!\S))?(.*)", re.ASCII)
"""The fence, its language, and whatever follows that. Several words after a space name no language."""
_MARKDOWN = ("markdown", "md", "mdx")


class Fence(NamedTuple):
    marker: str
    language: str
    inner: int = 0
    """How many inner blocks are open."""
    introduced: bool = False
    """The last line was blank, a heading or ended in a colon."""
    undecided: str = ""
    """A bare fence that opens an inner block if the next line has text, and else ends this one."""

    def read(self, line: str, *, indented: bool) -> "Fence | None":
        """The state after this line, or None if the line is the closing fence."""
        text = line.strip(" \t")
        found = OPENING.match(text) if text.startswith(self.marker) and not indented else None
        if not found:
            introduced = self.language.lower() in _MARKDOWN and (not text or text[0] == "#" or text[-1] == ":")
            return self if introduced == self.introduced else self._replace(introduced=introduced)
        if found[2] or found[3]:
            return self._replace(inner=self.inner + bool(found[2]), introduced=False)
        if self.inner:
            return self._replace(inner=self.inner - 1, introduced=False)
        return self._replace(undecided=line, introduced=False) if self.introduced else None
