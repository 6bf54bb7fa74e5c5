"""The manual's links lead somewhere, and its YAML examples are valid."""

import io
import re
import uuid
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from ruamel.yaml import YAML

from channels.registry import installed_platforms
from config.loading.loader import load

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md")), *ROOT.glob("examples/*/*.md")]
NAMING_PAGES = {".py", ".yaml", ".service", ".env"}
"""The kinds of file whose messages and comments may name a page."""
THE_REST = {
    "providers": {"main": {"model": "gpt-4o"}},
    "channels": {"slack": {"bot_token": "xoxb-1", "app_token": "xapp-1", "allow_from": ["U1"]}},
}
"""What an example that shows only some sections takes for granted."""


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors_of(page):
    tokens = tokens_of(page)
    headings = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_ours(example):
    """One example is Alertmanager's file, and another needs the IRC plug-in."""
    return "receivers" not in example and "irc" not in (example.get("channels") or {})


def examples():
    for page in PAGES:
        for token in tokens_of(page):
            if token.info == "yaml" and is_ours(example := YAML().load(token.content)):
                yield pytest.param(example, id=f"{page.name}:{token.map[0] + 1}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    inline = [child for token in tokens_of(page) for child in token.children or ()]
    for link in filter(None, (token.attrGet("href") or token.attrGet("src") for token in inline)):
        if "://" not in link:
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), link
            assert not anchor or anchor in anchors_of(target), link


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page for page in ROOT.glob("docs/**/*.md") if f"({page.relative_to(ROOT)})" not in readme] == []


def test_every_page_that_a_message_or_a_comment_names_exists():
    folders = ("channels", "config", "deploy", "draftwire", "examples", "gateway", "providers", "scripts")
    files = [file for name in folders for file in (ROOT / name).rglob("*") if file.suffix in NAMING_PAGES]
    named = {page for file in files for page in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", file.read_text("utf-8"))}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


@pytest.mark.parametrize("example", list(examples()))
def test_every_example_is_valid(example, tmp_path, monkeypatch):
    YAML().dump(THE_REST | example, text := io.StringIO())
    for name in re.findall(r"\$\{(\w+)", text.getvalue()):
        prefix = {"SLACK_BOT_TOKEN": "xoxb-", "SLACK_APP_TOKEN": "xapp-"}.get(name, "1:")
        monkeypatch.setenv(name, f"{prefix}{name}-0123456789abcdefghijklmnopqrstuvwxyz")
        if name in ("TEAMS_APP_ID", "TEAMS_TENANT_ID"):
            monkeypatch.setenv(name, str(uuid.uuid5(uuid.NAMESPACE_OID, name)))
    (tmp_path / "my_tools.py").touch()
    for folder in ("handbook", "board", "skills"):
        (tmp_path / folder).mkdir()
    (path := tmp_path / "draftwire.yaml").write_text(text.getvalue(), encoding="utf-8")
    assert load(path, installed_platforms()).settings.channels
