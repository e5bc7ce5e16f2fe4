"""The one exception that stands for a user's mistake."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A bad file, option or array. The message names it and the cause, and is shown without a traceback."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Puts the name of a file or an array in front of any InputError's message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
