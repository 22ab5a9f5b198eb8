"""Paths in a plugin's configuration."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator


class Located(str):
    """Text from a file, which knows the folder of that file."""

    folder: Path = Path()


def _beside_its_file(value: object) -> object:
    if not isinstance(value, str):
        return value
    try:
        path = Path(value).expanduser()
    except RuntimeError:
        raise ValueError("it names the home folder of an unknown user") from None
    return value.folder / path if isinstance(value, Located) else path


ConfigPath = Annotated[Path, BeforeValidator(_beside_its_file)]
"""A path that is relative to the file in which it was written. `~` is the user's home folder."""
