import sys

from channels.imports import import_without

LIBRARY = """
import threading
from importlib import import_module

try:
    import heavy_extra
except ImportError:
    heavy_extra = None

meanwhile = []
thread = threading.Thread(target=lambda: meanwhile.append(import_module("heavy_extra")))
thread.start()
thread.join()
"""


def test_a_package_is_hidden_from_the_library_but_not_from_another_thread(tmp_path, monkeypatch):
    (tmp_path / "some_library.py").write_text(LIBRARY)
    (tmp_path / "heavy_extra.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    finders = list(sys.meta_path)
    import_without("some_library", "heavy_extra")
    library = sys.modules.pop("some_library")
    assert library.heavy_extra is None
    assert library.meanwhile == [sys.modules.pop("heavy_extra")]
    assert sys.meta_path == finders
