"""The wording of what is wrong in a definition. It begins with the place, which a file turns into a line."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from seams.errors import InvalidInput


@contextmanager
def about(place: str) -> Iterator[None]:
    """Put `place` before a refusal, as a part of the path of fields with which that may begin."""
    try:
        yield
    except InvalidInput as error:
        field = str(error).partition(": ")[0]
        raise InvalidInput(f"{place}{'.' if field.replace('.', '_').isidentifier() else ': '}{error}") from None


def unknown(noun: str, name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name, names := list(known), n=1)
    remedy = f"Did you mean {close[0]!r}?" if close else f"The {noun}s are: {', '.join(names) or 'none':.300}."
    return f"there is no {noun} {name!r:.110}. {remedy}"
