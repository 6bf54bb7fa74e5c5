"""Imports a library without the optional packages that it would load for nothing."""

import sys
import threading
from importlib import import_module


class _Hider:
    """Makes packages look uninstalled to one thread. Another thread may be importing them at the same time."""

    def __init__(self, packages: tuple[str, ...]) -> None:
        self._packages = packages
        self._thread = threading.get_ident()

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in self._packages and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def import_without(module: str, *optional: str) -> None:
    """While `module` is imported, the `optional` packages look uninstalled to it. They can be imported afterwards."""
    hider = _Hider(optional)
    # The list is replaced rather than changed, because another thread may be in the middle of walking it.
    sys.meta_path = [hider, *sys.meta_path]
    try:
        import_module(module)
    finally:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not hider]
