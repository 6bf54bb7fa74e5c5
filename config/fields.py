"""Field types that every section of the schema shares."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict


class Section(BaseModel):
    # Attribute docstrings feed the JSON Schema and the generated reference.
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        defer_build=True,
    )


def _lowered(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _listed(value: object) -> object:
    if value is None:
        return ()
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return [value] if isinstance(value, int) else value


AnyCase = BeforeValidator(_lowered)
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
"""A list of ids or names. One value, or several with commas between, is a list too."""
