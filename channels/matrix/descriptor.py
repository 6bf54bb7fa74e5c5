"""Describes Matrix to the gateway, without importing the adapter."""

from channels.matrix.settings import MatrixSettings
from config.platform import Platform


def _load_adapter() -> type:
    from channels.matrix.adapter import MatrixChannel

    return MatrixChannel


PLATFORM = Platform(MatrixSettings, _load_adapter)
