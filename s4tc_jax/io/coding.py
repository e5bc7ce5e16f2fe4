"""How classes are written in mask files."""

import colorsys
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.io.stored import RGB

Value = int | RGB
MAX_CLASSES = 200
MISSING, CLEAR = (
    -(2**31),
    1 - 2**31,
)  # the raw labels of pixels that hold no data, and of a layer's clear ones
VOID_OPTION = "data.void= (train) or --void (other commands)"


@dataclass(frozen=True)
class Coding:
    """The classes in order of number, with the value or colour that stands for each in a mask."""

    names: tuple[str, ...]
    values: tuple[Value, ...]
    void: tuple[Value, ...] = ()
    kind: str = "values"  # "values", "palette" (values index it) or "colours"
    dtype: str = "uint8"
    palette: tuple[RGB, ...] | None = None
    cut: int | None = None  # soft edges: a value from here up is the second class, and below it the first
    as_rgb: bool = False  # grey values repeated in three channels
    clear: str | None = None  # what the clear pixels of the masks were: "void", "background" or "outside"

    @classmethod
    def of_colours(
        cls, names: Iterable[str], colours: Iterable[Sequence[int]], void: Iterable[Sequence[int]] = ()
    ) -> "Coding":
        """For masks in RGB."""
        return cls(tuple(names), _frozen(colours), _frozen(void), "colours")

    @classmethod
    def of_values(
        cls,
        names: Iterable[str],
        values: Iterable[int],
        void: Iterable[int] = (),
        palette: Iterable[Sequence[int]] | None = None,
    ) -> "Coding":
        """For grey masks, or with a `palette` for indexed ones."""
        own, unlabelled = _frozen(values), _frozen(void)
        dtype = np.result_type(*map(np.min_scalar_type, own + unlabelled)).name
        if palette is None:
            return cls(tuple(names), own, unlabelled, "values", dtype)
        return cls(tuple(names), own, unlabelled, "palette", dtype, _frozen(palette))

    @property
    def n_classes(self) -> int:
        """The number of classes, without void."""
        return len(self.values)

    @property
    def colours(self) -> tuple[RGB, ...]:
        """A colour to show each class in: the masks' own, where they have colours."""
        own = tuple(map(self.colour_of, self.values))
        if self.kind != "values" and len(set(own)) == len(own):
            return own
        # Steps of the golden ratio keep the hues apart however many there are.
        hues = (
            colorsys.hsv_to_rgb((0.6 + 0.618 * i) % 1, 0.75, 0.95 - 0.2 * (i % 3)) for i in range(len(own))
        )
        return _frozen(np.rint(255 * np.array(hue)) for hue in hues)

    @property
    def void_text(self) -> str:
        """What is void, for a message; empty if nothing is."""
        return "; ".join([*map(name_of, self.void), *["clear pixels"] * (self.clear == "void")])

    def colour_of(self, value: Value) -> RGB:
        """How a viewer shows this value."""
        if isinstance(value, tuple):
            return value
        return self.palette[value] if self.palette and 0 <= value < len(self.palette) else (value,) * 3

    def with_nodata(self) -> tuple["Coding", int]:
        """The coding with a void that a nodata tag can name, its own or a free one, and the tag's value."""
        candidates = [*self.void, *range(255, -1, -1)]
        if self.kind == "colours":  # A tag names a colour only if its three bands are equal.
            greys = (colour for colour in map(self.colour_of, candidates) if len(set(colour)) == 1)
            colour = next(colour for colour in greys if colour not in self.values)
            return replace(self, void=(colour,)), colour[0]
        value = next(value for value in candidates if isinstance(value, int) and value not in self.values)
        return replace(self, void=(value,)), value

    def to_json(self) -> dict[str, Any]:
        """The coding as a model file describes it."""
        return {key: _listed(value) for key, value in asdict(self).items()}

    @classmethod
    def from_json(cls, description: dict[str, Any]) -> "Coding":
        """The inverse of `to_json`."""
        return cls(
            **{key: _frozen(v) if isinstance(v, list | tuple) else v for key, v in description.items()}
        )


def name_of(value: Value) -> str:
    """A value or colour as users write it: 3 or 128,0,0."""
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def parse_void(given: Any) -> tuple[Value, ...] | None:
    """Void values from 255, "255", "0,0,0", "#000000", "clear", "none" or a list of them.

    None keeps the default. `[0, 1, 2]` is three values, and `[[0, 1, 2]]` one colour.
    """
    if given is None:
        return None
    items = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    return tuple(dict.fromkeys(_parse_value(item) for item in items if str(item).strip().lower() != "none"))


def _parse_value(item: Any) -> Value:
    text = ",".join(map(str, item)) if isinstance(item, Iterable) and not isinstance(item, str) else str(item)
    text = text.strip("()[] ")
    if text.lower() == "clear":
        return CLEAR
    if re.fullmatch(r"-?\d{1,18}(\.0)?", text):
        return int(text.removesuffix(".0"))
    if re.fullmatch("#[0-9a-fA-F]{6}", text):
        return _frozen(bytes.fromhex(text[1:]))
    if re.fullmatch(r"\d{1,3}( *, *\d{1,3}){2}", text) and max(map(int, text.split(","))) <= 255:
        return _frozen(map(int, text.split(",")))
    raise InputError(
        f"{VOID_OPTION} takes a value (255), a colour (0,0,0 or #000000), clear or none; got {item!r}"
    )


def _frozen(items: Iterable[Any]) -> Any:
    return tuple(
        x if isinstance(x, str) else _frozen(x) if isinstance(x, Iterable) else int(x) for x in items
    )


def _listed(value: Any) -> Any:
    return [_listed(item) for item in value] if isinstance(value, tuple) else value
