"""The user's names for the classes, from a text file with a value or colour and a name on each line."""

import re
from dataclasses import replace
from pathlib import Path

from s4tc_jax.errors import InputError
from s4tc_jax.io.coding import Coding, Value, parse_void
from s4tc_jax.io.text import read_lines

LINE = re.compile(r'"?(#[0-9a-fA-F]{6}|\d+ *, *\d+ *, *\d+|-?\d+)"?[\s,;:=]++"?([^\s,;:"].*?)["\s,;]*')


def with_names(coding: Coding, path: Path) -> Coding:
    """The coding with the names in `path`. A class that it does not list keeps its value as its name."""
    given: dict[Value, str] = {}
    for line in filter(None, (LINE.fullmatch(line.strip()) for line in read_lines(path))):
        given |= dict.fromkeys(parse_void(line[1]) or (), line[2])
    names = [
        given.get(value, given.get(coding.colour_of(value), name))
        for value, name in zip(coding.values, coding.names, strict=True)
    ]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{path}: two classes would be named {repeated[0]!r}")
    return replace(coding, names=tuple(names))
