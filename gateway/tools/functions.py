"""Imports the Python functions that the configuration names."""

import sys
import threading
from collections.abc import Callable
from hashlib import sha256
from importlib import import_module, util
from pathlib import Path
from types import ModuleType

from config.loading.secrets import secrets_in_environment
from config.redaction import add_secrets
from gateway.tools.errors import ToolSetupError
from gateway.tools.tool import Tool

_importing = threading.Lock()
"""Otherwise a second thread could be given a file that the first has only begun to run."""


def import_function(key: str, target: str) -> Callable[..., object]:
    """`key` is where the configuration names it."""
    source, _, attribute = (part.strip() for part in target.rpartition(":"))
    try:
        with _importing:
            module = _import_file(Path(source)) if source.endswith(".py") else import_module(source)
        # A file of tools may set variables as it is imported, as `load_dotenv` does.
        add_secrets(secrets_in_environment())
    except (Exception, SystemExit) as error:  # Importing runs someone else's code.
        raise ToolSetupError(f"{key}: cannot import {source}: {type(error).__name__}: {error}") from error
    function: object = getattr(module, attribute, None)
    if not callable(function):
        raise ToolSetupError(f"{key}: {source} has no function {attribute!r}")
    return function


def import_tool(name: str, target: str) -> Tool:
    key = f"tools.python.{name}"
    function = import_function(key, target)
    try:
        return Tool.from_function(function, name=name)
    except Exception as error:  # Evaluating the annotations runs someone else's code too.
        cause = str(error).partition("\n")[0]
        attribute = target.rpartition(":")[2].strip()
        raise ToolSetupError(f"{key}: cannot make a tool of {attribute}: {cause}") from error


def _import_file(path: Path) -> ModuleType:
    # Under its own name, a file called config.py or time.py would collide with a module in use.
    name = f"draftwire_tools_{sha256(bytes(path)).hexdigest()[:12]}"
    if name in sys.modules:
        return sys.modules[name]
    spec = util.spec_from_file_location(name, path)
    assert spec and spec.loader
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # Like a script, it may import its neighbours.
    module = sys.modules[name] = util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
