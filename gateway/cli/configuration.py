"""The commands that help to write a configuration. They connect to nothing."""

from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.common import Config, load_or_exit, refuse

if TYPE_CHECKING:
    from config.schema.root import Settings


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


def check(
    config: Config = None,
    user: Annotated[str, typer.Option(help="Explain what the person with this id gets.")] = "",
    channel: Annotated[str, typer.Option(help="On this channel, if there are several.")] = "",
    chat: Annotated[str, typer.Option(help="In this chat, as ID or ID/THREAD. The default is a private chat.")] = "",
    server: Annotated[str, typer.Option(help="The id of the server that holds the chat.")] = "",
    role: Annotated[
        list[str] | None, typer.Option(help="The id of a platform's role or group that they are in.")
    ] = None,
) -> None:
    """Validate the configuration offline. Exits 0, or 2 with every mistake."""
    from config.loading.summary import summarise
    from config.tool_policy import guarded_tools

    loaded = load_or_exit(config)
    if user:
        _explain(loaded.settings, user, channel, chat, server, role or [])
        return
    if channel or chat or server or role:
        refuse("give --user too, with the id of the person to explain")
    for line in (*loaded.notes, *summarise(loaded.settings)):
        print(line)
    for name, agent in loaded.settings.agents.items():
        if tools := guarded_tools(loaded.settings.tools, agent):
            print(f"agent {name}: after untrusted text, the asker must confirm: {', '.join(tools)}")
    for warning in loaded.warnings:
        print(f"warning: {warning}")
    print("The configuration is valid.")


def _explain(settings: "Settings", user: str, name: str, key: str, server: str, roles: list[str]) -> None:
    from config.loading.explanation import explain, groups_of
    from config.people import DIRECT, SERVER, Place

    names = [each for each in settings.channels if name in ("", each)]
    if len(names) != 1:
        refuse(f"give --channel with one of: {', '.join(settings.channels)}")
    channel = settings.channels[names[0]]
    if channel.user_id_format and not channel.user_id_format.matches(user):
        refuse(f"--user is no user id on this platform, which looks like {channel.user_id_format.example}")
    for option, given in (("--chat", key), ("--server", server and SERVER + server)):
        if given and (fault := channel.place_fault(given)):
            refuse(f"{option} matches no chat: {fault}")
    if key.startswith(SERVER):
        key, server = "", key.removeprefix(SERVER)
    chat, _, thread = ("" if key == DIRECT else key).partition("/")
    place = Place(chat, thread, channel.is_private(chat) if chat else not server, server)
    if channel.server_id_format and not place.private and not server:
        print("note: without --server, no rule for the chat's server is applied")
    if channel.platform_roles and not roles:
        print("note: the platform is not asked, so give each of their roles or groups there with --role")
    for line in explain(settings, names[0], place, user, groups_of(channel, place, roles)):
        print(line)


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
