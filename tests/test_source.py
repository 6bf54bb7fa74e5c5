"""Rules for the source as a whole, which no single module's tests would notice."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from channels.registry import installed_platforms

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for package in PACKAGES
    for path in sorted((ROOT / package).rglob("*.py"))
}
ONE_LINE_HELP = "Streams a model's replies live into"


def normalised(distribution):
    return re.sub(r"[-_.]+", "-", distribution).lower()


def imported_packages(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_imported_library_is_declared():
    extras = PROJECT["project"].get("optional-dependencies", {}).values()
    requirements = [*PROJECT["project"]["dependencies"], *(requirement for extra in extras for requirement in extra)]
    declared = {normalised(re.match(r"[\w.-]+", requirement)[0]) for requirement in requirements}
    distributions = packages_distributions()
    undeclared = {
        (package, path)
        for path, source in SOURCES.items()
        for package in imported_packages(source)
        if package not in sys.stdlib_module_names and package not in PACKAGES
        # An extra may not be installed, and then its name is all there is to go by.
        if declared.isdisjoint(map(normalised, distributions.get(package, [package])))
    }
    assert undeclared == set()


@pytest.mark.parametrize("platform", installed_platforms())
def test_a_platform_is_named_only_in_its_own_folder(platform):
    # A migration describes what one platform stored, and the PDF library has matrices.
    homes = (f"channels/{platform}/", "gateway/store/migrations/", "gateway/readers/pdf")
    pattern = f"(?i){platform}"
    if platform == "teams":
        # In lower case it is also an ordinary word.
        pattern = r"""Teams|(==|!=|\bin) \(?"teams"|channels\.teams\b"""
    if platform == "web":
        # The HTTP server serves this channel's page. "web" is also an ordinary word, and a module of aiohttp.
        homes, pattern = (
            (*homes, "gateway/http/"),
            r"""(==|!=|\bin) \(?"web"|channels\.web\b|\bWeb(Channel|Settings)\b""",
        )
    found = [
        f"{path}:{number}: {line.strip()}"
        for path, source in SOURCES.items()
        if not path.startswith(homes)
        for number, line in enumerate(source.splitlines(), 1)
        if ONE_LINE_HELP not in line and re.search(pattern, line)
    ]
    assert found == []
