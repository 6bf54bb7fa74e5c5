"""Installs a plug-in for the platform `pigeon`, as a package manager would."""

SOUND = """
from typing import Literal

from draftwire.channels import *


class Settings(MultiMessageChannelSettings):
    type: Literal["pigeon"] = "pigeon"
    loft: str
    # settings


class Pigeon(Channel):
    dialect = plain_text(max_bytes=100)

    async def open(self):
        return "one"

    async def listen(self, sink, commands): ...

    async def send(self, route, content, nonce): ...
    # adapter


PLATFORM = Platform(Settings, lambda: Pigeon)
"""


def install(packages, source, *, package="pigeon_post", platform="pigeon"):
    """Gives the folders that it made."""
    code, metadata = packages / package, packages / f"{package}-1.0.dist-info"
    code.mkdir()
    metadata.mkdir()
    (code / "__init__.py").write_text(source)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[draftwire.channels]\n{platform} = {package}:PLATFORM\n")
    return code, metadata
