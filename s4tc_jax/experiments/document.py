"""What a report is made of, and its two forms: Markdown, and one self-contained HTML page."""

import base64
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader


class Heading(NamedTuple):
    """Starts a section at level 2, or a part of one at level 3."""

    text: str
    level: int = 3


class Table(NamedTuple):
    """Rows of text under a header."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    file: str | None = None  # the name of its copy as CSV
    marked: Sequence[int] = ()  # the rows that stand out


class Plot(NamedTuple):
    """A picture, and the name of its file."""

    caption: str
    file: str
    png: bytes


Block = Heading | Table | Plot | str


def markdown(blocks: Iterable[Block]) -> str:
    """The blocks as Markdown, which links to each plot's file."""
    return "\n\n".join(map(_markdown, blocks)) + "\n"


def _markdown(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {_escaped(text)}"
        case Table(header, rows):
            first, *rest = (f"| {' | '.join(map(_escaped, row))} |" for row in (header, *rows))
            return "\n".join([first, "|---" * len(header) + "|", *rest])
        case Plot(caption, file):
            return f"![{_escaped(caption)}]({file})"
    return _escaped(block)


def _escaped(text: str) -> str:
    """Users' text stays text."""
    return re.sub(r"[\\`*\[\]<>|#&]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))


def page(template: str, **values: Any) -> str:
    """Fills in a template of `pages/`, escaping every value."""
    environment = Environment(
        loader=PackageLoader(__package__, "pages"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["inline"] = lambda png: f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return environment.get_template(template).render(values)
