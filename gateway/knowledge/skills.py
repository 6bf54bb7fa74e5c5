"""A folder of skills in the Agent Skills format, and the tool `skill_read`. Nothing in a skill is ever run.

A skill is a folder with a `SKILL.md`, which begins with its name and description in YAML. The model is told only those.
"""

import re
from pathlib import Path
from typing import NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from channels.files import File
from config.language import english
from config.payloads import Json
from gateway.knowledge.files import Stamp, list_files, read_file
from gateway.knowledge.tools import one_text
from gateway.readers.readers import Readers
from gateway.readers.reading import Unreadable
from gateway.tasks import in_thread
from gateway.tools.errors import ToolError
from gateway.tools.output import Document, OnUpdate, ToolOutput
from gateway.tools.tool import Tool

MAX_DESCRIPTION_CHARS = 1024
MAX_SKILL_CHARS = 200_000
MAX_LISTED_FILES = 100
INSTRUCTIONS = "When a task matches one of these skills, first read it with skill_read, and then follow it."
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)(.*)", re.DOTALL)
_BARE_COLON = re.compile(r"^(description:) +([^\s\"'|>].*:\s.*)$", re.MULTILINE)


class Skill(NamedTuple):
    name: str
    description: str
    body: str
    prefix: str
    """Of the paths of its files."""


class Skills:
    def __init__(self, name: str, path: Path, readers: Readers) -> None:
        """`name` is that of the agent."""
        self.name = name
        self.problems: list[str] = []
        self._path = path
        self._readers = readers
        self._files: dict[str, Stamp] = {}
        self._skills: dict[str, Skill] = {}
        self._read: dict[tuple[str, Stamp], Skill] = {}

    @property
    def progress(self) -> str:
        return f"its skills are: {', '.join(self._skills) or 'none'}"

    async def step(self) -> bool:
        """Takes up what has changed. Gives False, because nothing is ever left waiting."""
        files, problems = await in_thread(list_files, self._path)
        skills: dict[str, Skill] = {}
        read = {}
        for path in sorted(path for path in files if path.rpartition("/")[2].lower() == "skill.md"):
            key = path, files[path]
            try:
                read[key] = skill = self._read.get(key) or await self._load(path)
            except Unreadable as error:
                problems.append(f"{path}: {english(str(error))}")
                continue
            if skills.setdefault(skill.name, skill) is not skill:
                problems.append(f"{path}: another skill is named {skill.name} too.")
        self._files = files
        self._skills = skills
        self._read = read
        self.problems = problems if skills or problems else [f"{self._path} holds no SKILL.md."]
        return False

    def tools(self) -> list[Tool]:
        if not self._skills:
            return []
        listed = (f"- {skill.name}: {skill.description}" for skill in self._skills.values())
        name = one_text("name", "A skill's name, or a file of one, such as invoices/references/rates.md.")
        instructions = "\n".join([INSTRUCTIONS, *listed])
        return [Tool("skill_read", "Read a skill.", name, self._run, instructions=instructions, effect="none")]

    async def _run(self, arguments: Json, on_update: OnUpdate) -> ToolOutput:
        name, _, inside = arguments["name"].strip().partition("/")
        if not (skill := self._skills.get(name)):
            raise ToolError(f"There is no such skill. The skills are: {', '.join(self._skills)}.")
        paths = sorted(path.removeprefix(skill.prefix) for path in self._files if path.startswith(skill.prefix))
        if inside := inside.removeprefix("./"):
            if inside not in paths:
                raise ToolError(f"The skill {name} has no such file.")
            try:
                return Document(File(inside, await in_thread(read_file, self._path, skill.prefix + inside)))
            except Unreadable as error:
                raise ToolError(str(error)) from None
        others = ", ".join([f"{name}/{path}" for path in paths if path.lower() != "skill.md"][:MAX_LISTED_FILES])
        return f"{skill.body}\n\n[Its files, which you can read but not run: {others}]" if others else skill.body

    async def _load(self, path: str) -> Skill:
        file = File("SKILL.md", await in_thread(read_file, self._path, path))
        reading = await self._readers.read(file, max_chars=MAX_SKILL_CHARS, takes_images=False)
        return await in_thread(_parsed, reading.text, path[: -len("SKILL.md")])


def _parsed(text: str, prefix: str) -> Skill:
    if not (match := _FRONT_MATTER.fullmatch(text)):
        raise Unreadable("it must begin with a name and a description between two lines of ---.")
    try:
        # Other programs accept a colon in a description without quotes, so published skills have them.
        fields = YAML(typ="base", pure=True).load(_BARE_COLON.sub(r"\1 >-\n  \2", match[1]))
    except YAMLError:
        raise Unreadable("what stands between its lines of --- is not valid YAML.") from None
    name, description = (fields.get(key) if isinstance(fields, dict) else None for key in ("name", "description"))
    if not isinstance(name, str) or not re.fullmatch(r"[^/\n]{1,64}", name.strip()):
        raise Unreadable("it needs a name of up to 64 characters, with no slash.")
    if not isinstance(description, str) or not description.strip():
        raise Unreadable("it needs a description.")
    return Skill(name.strip(), " ".join(description.split())[:MAX_DESCRIPTION_CHARS], match[2].strip(), prefix)
