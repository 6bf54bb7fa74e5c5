"""The `knowledge` section: folders of documents that agents can search."""

from pathlib import Path

from config.schema.fields import BaseUrl, Ids, Section

LIBRARY_TOOLS = {"knowledge_search": "knowledge", "knowledge_read": "knowledge", "skill_read": "skills"}
"""The tools that an agent has without listing them, each with the key that brings it."""


class KnowledgeSettings(Section):
    path: Path
    """The folder. All that is under it is read, except hidden files and links."""
    base_url: BaseUrl | None = None
    """Where the same files are published. A source links to this address followed by the file's path."""
    allow_from: Ids = ("*",)
    """Who may search it. Nobody else's model sees its passages."""

    @property
    def is_restricted(self) -> bool:
        return "*" not in self.allow_from
