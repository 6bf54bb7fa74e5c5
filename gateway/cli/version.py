"""What `draftwire --version` prints."""

import hashlib
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

PACKAGES = ("channels", "config", "draftwire", "gateway", "providers")


def version_line() -> str:
    """The build is a hash of the installed source, so it needs no git and is the same however it was installed."""
    digest = hashlib.sha256()
    for package in PACKAGES:
        root = Path(str(files("gateway"))).with_name(package)
        for path in sorted(root.rglob("*")):
            if path.suffix in (".py", ".js", ".css", ".html", ".po"):
                digest.update(f"{package}/{path.relative_to(root).as_posix()}\0".encode() + path.read_bytes())
    return f"draftwire {version('draftwire')} (build {digest.hexdigest()[:10]})"
