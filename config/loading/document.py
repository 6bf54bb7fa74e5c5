"""Reads the YAML file into plain data, and remembers each key's line.

Values stay text until the schema says what they are, so that no id is changed by being read as a number.
"""

import re
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from config.loading.syntax import QUOTE_IT, explain
from config.loading.variables import UnreadableSource, Variables
from config.mistakes import Key, Mistake, Position

MAX_VALUES = 100_000
MAX_CHARACTERS = 2**24
MAX_DEPTH = 40
CORE = "tag:yaml.org,2002:"
FREE_FORM = {"extra_body", "server_tools"}
"""No schema types these keys' values, so YAML does."""
PROSE = {"system_prompt", "prompt", "text"}
"""These keys hold sentences, in which people write # without meaning a comment."""
MAX_PROSE_LINES = 200

# YAML would take the braces in `[${ME}]` for its own. So each reference is replaced by its number, between two
# private-use characters, and is put back after parsing.
REFERENCE = re.compile(r"""\$\{[^{}\n"'\\]*\}""")
MCP_SERVERS = re.compile(r"""^(?:\{\s*| {0,2})["']?mcpServers["']? *:""", re.MULTILINE)
HIDDEN = re.compile("\U0010fffd[0-9]+\U0010fffd")


@dataclass
class ConfigDocument:
    places: dict[Key, Position]
    data: dict[str, Any] = field(default_factory=dict)
    mistakes: list[Mistake] = field(default_factory=list)


class Unparsable(Exception):
    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


def read_document(path: Path, variables: Variables) -> ConfigDocument:
    """Raises `Unparsable` where nothing can be made of the file."""
    try:
        return _Reader(path, variables).read()
    except UnreadableSource as error:
        raise Unparsable(str(error)) from None
    except RecursionError:
        raise Unparsable(f"the file nests deeper than {MAX_DEPTH} levels") from None


class _Reader:
    def __init__(self, path: Path, variables: Variables) -> None:
        self.source = str(path)
        self.variables = variables
        self.document = ConfigDocument({(): Position(self.source)})
        self.yaml = YAML(typ="safe", pure=True)
        self.yaml.composer.warn_double_anchors = False  # The warning would quote the file.
        self.references: dict[str, str] = {}
        text = REFERENCE.sub(self._hide, variables.read(path, "the file"))
        # YAML allows a tab at the end of a line, where nobody sees it, but ruamel does not.
        self.lines = [line.rstrip("\t") for line in text.split("\n")]
        self.text = "\n".join(self.lines)
        self.values = self.characters = 0

    def read(self) -> ConfigDocument:
        # Other programs' manuals give this block as JSON. Pasted in, it is seldom even valid YAML.
        if pasted := MCP_SERVERS.search(self.text):
            advice = "write each server under `tools.mcp`, with the same `command`, `args`, `env` or `url`"
            line = self.text.count("\n", 0, pasted.end()) + 1
            raise Unparsable(f"`mcpServers` is another program's key; {advice}", line)
        try:
            roots = [root for root in self.yaml.compose_all(self.text) if not _is_null(root)]
        except MarkedYAMLError as error:
            raise Unparsable(*explain(error, self.lines)) from None
        except ReaderError as error:
            line = self.text.count("\n", 0, error.position) + 1
            raise Unparsable("this line has a control character; save the file as UTF-8 text", line) from None
        except (ValueError, OverflowError, AssertionError):  # ruamel has no error class for these two.
            raise Unparsable("not valid YAML: a \\U escape or a %YAML version is out of range") from None
        if not roots:
            raise Unparsable("the file is empty; `draftwire init` writes one to start from")
        if len(roots) > 1:
            raise Unparsable("a second YAML document starts here; remove the `---` before it", _line(roots[1]))
        if not isinstance(roots[0], MappingNode):
            raise Unparsable("expected sections such as `providers:` and `channels:`", _line(roots[0]))
        self.document.data = self._value(roots[0], ())
        return self.document

    def _hide(self, reference: re.Match[str]) -> str:
        placeholder = f"\U0010fffd{len(self.references)}\U0010fffd"
        self.references[placeholder] = reference[0]
        return placeholder

    def _unhidden(self, node: Node) -> str:
        return HIDDEN.sub(lambda placeholder: self.references.get(placeholder[0], ""), node.value)

    def _mistake(self, key: Key, message: str, node: Node | None = None) -> None:
        self.document.mistakes.append(Mistake(key, message, Position(self.source, _line(node)) if node else None))

    def _count(self, node: Node, depth: int) -> None:
        self.values += 1
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS or depth > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values, 16 MiB or {MAX_DEPTH} levels"
            raise Unparsable(f"with its aliases expanded the file is past the limit of {limits}", _line(node))

    def _value(self, node: Node, key: Key) -> Any:
        self._count(node, len(key))
        if not str(node.tag).startswith(CORE):
            self._mistake(key, QUOTE_IT.format("!"))
            return None
        if isinstance(node, MappingNode):
            mapping = {}
            for name, (name_node, child) in self._entries(node, key, len(key)).items():
                self.document.places[*key, name] = Position(self.source, _line(name_node))
                mapping[name] = self._value(child, (*key, name))
            return mapping
        if isinstance(node, SequenceNode):
            self.document.places |= {(*key, n): Position(self.source, _line(item)) for n, item in enumerate(node.value)}
            return [self._value(item, (*key, n)) for n, item in enumerate(node.value)]
        return self._scalar(node, key)

    def _entries(self, node: Node, key: Key, depth: int) -> dict[str, tuple[Node, Node]]:
        merged: dict[str, tuple[Node, Node]] = {}
        own: dict[str, tuple[Node, Node]] = {}
        for name_node, child in node.value:
            self._count(name_node, depth)
            if name_node.tag == f"{CORE}merge":
                for base in child.value if isinstance(child, SequenceNode) else [child]:
                    if isinstance(base, MappingNode):
                        merged = self._entries(base, key, depth + 1) | merged
                    else:
                        self._mistake(key, "`<<` takes the alias of a mapping", name_node)
            elif not isinstance(name_node, ScalarNode):
                self._mistake(key, "a key must be plain text; a variable is written ${NAME}", name_node)
            elif not str(name_node.tag).startswith(CORE):
                self._mistake(key, QUOTE_IT.format("!"), name_node)
            elif (name := self._expanded(name_node, key)) in own:
                self._mistake(
                    (*key, name), f"duplicate key; it is already set on line {_line(own[name][0])}", name_node
                )
            elif name is not None:
                own[name] = name_node, child
        return merged | own

    def _expanded(self, node: Node, key: Key) -> str | None:
        try:
            text = self.variables.expand(self._unhidden(node))
        except UnreadableSource as error:
            self._mistake(key, str(error), node)
            return None
        self.characters += len(text)
        return text

    def _scalar(self, node: Any, key: Key) -> Any:
        if key[-1] in PROSE and key[0] != "providers" and not node.style and self._is_cut_short(node, key):
            self._mistake(key, "YAML drops the text from # on; put the whole text in quotes, and any comment above it")
        if _is_null(node):
            holds_ids = re.match("allow_|deny_|admins|approvers", str(key[-1])) or isinstance(key[-1], int)
            if holds_ids and re.search(r"[:-]\s+#\w\S*\s*$", self.lines[self.document.places[key].line - 1][:1000]):
                self._mistake(key, f"YAML reads this as a comment; {QUOTE_IT.format('#')}")
            return None
        text = self._expanded(node, key)
        if re.fullmatch(r"\$[A-Z][A-Z_]{2,40}", node.value) and "args" not in key:
            self._mistake(key, f"a variable needs braces: ${{{node.value[1:]}}}")
        if text is None or node.style:
            return text
        if re.match("[“”„‘’]", text) and key[-1] != "system_prompt":
            self._mistake(key, 'these are typographic quotes; use straight ones (")')
        if key[0] == "providers" and FREE_FORM.intersection(key[2:3]):
            tag = str(self.yaml.resolver.resolve(ScalarNode, text, (True, False)))
            if tag.removeprefix(CORE) in ("int", "float", "bool") and node.tag in (tag, f"{CORE}str"):
                return self._typed(tag, text)
        return text

    def _is_cut_short(self, node: Any, key: Key) -> bool:
        """Whether an unquoted text has lost words to a `#`. After a whole sentence, `# ` begins a true comment."""
        start = self.document.places[key].line - 1
        first, *below = self.lines[start : start + MAX_PROSE_LINES]
        own = list(takewhile(lambda line: not line.strip() or _indent(line) > _indent(first), below))
        if not node.value:
            rest = first.partition(f"{key[-1]}:")[2]
        else:
            rest = self.lines[node.end_mark.line][node.end_mark.column :]
        if re.search(r"[.!?。！？]$", node.value) and re.match(r"\s+#\s", rest):
            return False
        # In a mapping written with braces, the lines below belong to other keys.
        has_own_line = first.lstrip().startswith(str(key[-1]))
        return any(line.lstrip().startswith("#") for line in (rest, *(own if has_own_line else ())))

    def _typed(self, tag: str, text: str) -> Any:
        try:
            return self.yaml.constructor.construct_object(ScalarNode(tag, text))
        except ValueError:
            return text


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _line(node: Any) -> int:
    return int(node.start_mark.line) + 1


def _is_null(node: Node) -> bool:
    return bool(node.tag == f"{CORE}null")
