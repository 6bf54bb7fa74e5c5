"""Imports a library without the optional extras that it would load for nothing."""

import sys
from importlib import import_module
from typing import Any


def import_without(module: str, *extras: str) -> None:
    """While `module` is imported, `extras` look uninstalled. Others can import them afterwards."""
    modules: dict[str, Any] = sys.modules
    hidden = [name for name in extras if name not in modules]
    modules.update(dict.fromkeys(hidden))
    try:
        import_module(module)
    finally:
        for name in hidden:
            del modules[name]
