"""The commands that help to write a configuration file."""

from gateway.cli.common import Config, refuse


def schema() -> None:
    """Print the file's JSON Schema, for completion in an editor."""
    import json

    from channels.registry import installed_platforms
    from config.schema.json_schema import json_schema

    print(json.dumps(json_schema(installed_platforms()), indent=2))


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
