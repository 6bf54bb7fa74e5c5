"""The commands that help to write a configuration. They connect to nothing."""

from typing import Annotated

import typer

from gateway.cli.common import Config, load_or_exit, refuse


def init(config: Config = None) -> None:
    """Write a short file to start from. It never overwrites one."""
    from importlib.resources import files

    from config.loading.loader import DEFAULT_FILE, named_file

    path = named_file(config) or DEFAULT_FILE
    try:
        with path.open("xb") as file:
            file.write(files("config").joinpath("starter.yaml").read_bytes())
    except FileExistsError:
        refuse(f"{path} already exists, and is left as it is")
    except OSError as error:
        refuse(f"cannot write {path}: {error.strerror}")
    print(f"Wrote {path}. Set OPENAI_API_KEY or edit its provider, then start with `draftwire run`.")


def check(config: Config = None) -> None:
    """Validate the configuration offline. Exits 0, or 2 with every mistake."""
    from config.loading.summary import summarise
    from config.tool_policy import guarded_tools

    loaded = load_or_exit(config)
    for line in (*loaded.notes, *summarise(loaded.settings)):
        print(line)
    for name, agent in loaded.settings.agents.items():
        if tools := guarded_tools(loaded.settings.tools, agent):
            print(f"agent {name}: after untrusted text, the asker must confirm: {', '.join(tools)}")
    for warning in loaded.warnings:
        print(f"warning: {warning}")
    print("The configuration is valid.")


def schema() -> None:
    """Print the file's JSON Schema, for completion in an editor."""
    import json

    from channels.registry import installed_platforms
    from config.schema.json_schema import json_schema

    print(json.dumps(json_schema(installed_platforms()), indent=2))


def sentences(language: Annotated[str, typer.Option(help="Show the wording of this language.")] = "en") -> None:
    """List the bot's own sentences, as YAML to copy into the configuration and reword."""
    import json

    from config.language.catalogue import all_sentences, catalogue

    shipped = catalogue(language.lower().partition("-")[0]).sentences
    print(f"sentences:\n  {language}:")
    for text, in_english in all_sentences().items():
        forms = shipped.get(text, in_english)
        key, value = (json.dumps(each, ensure_ascii=False) for each in (text, forms if forms[1:] else forms[0]))
        print(f"    {key}: {value}")
