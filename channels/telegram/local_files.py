"""Reads a file that a Bot API server in `--local` mode has put on disk. Such a server offers no downloads."""

from pathlib import Path

from channels.errors import Forbidden, Gone, TooLong


def read_local_file(path: str, directory: Path, max_bytes: int) -> bytes:
    """The server chose the path, so only a plain file inside `directory` is read.

    The path holds the bot's token, so no error repeats it.
    """
    try:
        file = Path(path).resolve()
        if not file.is_relative_to(directory.resolve()):
            raise Forbidden("the Bot API server named a file outside `local_files_dir`")
        if not file.is_file():
            raise Gone("the file is not in `local_files_dir`: is the server's directory mounted at the same path?")
        if file.stat().st_size > max_bytes:
            raise TooLong(f"the file is larger than {max_bytes} bytes")
        return file.read_bytes()
    except (OSError, ValueError, RuntimeError) as error:
        raise Forbidden(f"a file in `local_files_dir` cannot be read ({type(error).__name__})") from None
