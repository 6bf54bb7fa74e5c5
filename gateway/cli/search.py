"""`draftwire search`: what the model would get from `knowledge_search`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.common import Config, load_or_exit, refuse, start_log

if TYPE_CHECKING:
    from config.schema.root import Settings


def search(
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help="The words to look for.")],
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Search only this agent's folders.")] = None,
    config: Config = None,
) -> None:
    """Search the knowledge folders, and print what the model would get."""
    import asyncio

    from config.redaction import redact

    loaded = load_or_exit(config)
    start_log(loaded)
    settings = loaded.settings
    if agent is not None and agent not in settings.agents:
        refuse(f"There is no agent {agent}. The agents are: {', '.join(settings.agents)}.")
    names = list(settings.knowledge if agent is None else settings.agents[agent].knowledge)
    if not names:
        refuse("There is no folder to search. Name one under `knowledge`, and in the agent's `knowledge`.")
    try:
        print(redact(asyncio.run(_search(settings, names, " ".join(query)))))
    except OSError as error:
        refuse(f"The index cannot be written: {error}. Set `storage.cache_dir` to a folder that can be.")


async def _search(settings: "Settings", names: list[str], query: str) -> str:
    """Brings the indexes up to date first. It shares them with a gateway that is running."""
    from gateway.knowledge import tools
    from gateway.knowledge.library import open_folder
    from gateway.readers.readers import Readers

    readers = Readers(lambda: settings)
    folders = [open_folder(name, settings, readers) for name in names]
    try:
        for folder in folders:
            while await folder.step():
                print(f"{folder.name}: {folder.progress}", file=sys.stderr)
            for problem in folder.problems:
                print(f"{folder.name}: {problem}", file=sys.stderr)
    finally:
        await readers.close()
    return tools.search(folders, query, settings.tools.max_output_chars)
