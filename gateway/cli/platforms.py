"""`draftwire PLATFORM package`, for each platform whose app is installed from a file."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from gateway.cli.common import Config, load_or_exit, refuse

EPILOG = "Where a platform installs its app from a file, `draftwire PLATFORM package` writes that file."


class WithPlatforms(TyperGroup):
    """The platforms are loaded only for a name that is no other command, because that takes a while."""

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if command := super().get_command(ctx, cmd_name):
            return command
        from channels.registry import installed_platforms

        platform = installed_platforms().get(cmd_name)
        return typer.main.get_group(_commands_of(cmd_name)) if platform and platform.app_package else None


def _commands_of(kind: str) -> typer.Typer:
    app = typer.Typer(name=kind, help="Set up this platform's app.", no_args_is_help=True, rich_markup_mode=None)

    @app.command()
    def package(
        config: Config = None,
        channel: Annotated[str, typer.Option(metavar="NAME", help="Which channel, if there are several.")] = "",
        name: Annotated[str, typer.Option(help="The name under which people see the bot.")] = "Draftwire",
        website: Annotated[
            str, typer.Option(metavar="URL", help="Your page about the bot and its terms. Default: server.public_url.")
        ] = "",
        output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE")] = Path(f"{kind}-app.zip"),
    ) -> None:
        """Write the file that installs the bot. It holds no secret."""
        from channels.registry import installed_platforms
        from config.language import speaking, tr
        from config.platform import AppDetails
        from gateway.commands.table import menu

        root = load_or_exit(config).settings
        own = {each: settings for each, settings in root.channels.items() if settings.type == kind}
        if not own:
            refuse(f"draftwire: the configuration has no channel of the type {kind}.")
        if not (settings := own.get(channel or (next(iter(own)) if len(own) == 1 else ""))):
            refuse(f"draftwire: choose one of these with --channel: {', '.join(own)}.")
        if website and not website.startswith("https://"):
            refuse("draftwire: --website must begin with https://.")
        with speaking(root.language_of(settings)):
            commands = {command: tr(text) for command, text in menu(settings, root.tools).items()}
        build = installed_platforms()[kind].app_package
        assert build
        try:
            website = website or root.server.public_url or "https://example.com"
            output.write_bytes(build(settings, AppDetails(name, website, commands)))
        except (OSError, ValueError) as error:
            refuse(f"draftwire: {error}.")
        print(f"Wrote {output}.")

    return app
