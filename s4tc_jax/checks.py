"""Refusals of impossible settings. NumPy's numbers count as Python's."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from s4tc_jax.errors import InputError

AUTO: Any = "auto"  # a setting that waits for a look at the training files


def whole(option: str, value: Any, least: int, most: int = 10**9) -> int:
    """Returns the value, if it is a whole number within these bounds."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"from {least} to {most}" if most < 10**9 else f"of at least {least}"
        raise InputError(f"{option} must be a whole number {span}, not {value!r}")
    return int(value)


def number(option: str, value: Any, least: float = 1e-12, most: float = 1e12) -> None:
    """Refuses all but a number within these bounds."""
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most:
        raise InputError(f"{option} must be a number from {least:g} to {most:g}, not {value!r}")


def numbers(option: str, values: Any, least: float = 1e-12, most: float = 1e12) -> None:
    """Refuses all but a tuple of numbers within these bounds."""
    if not isinstance(values, tuple) or not values:
        raise InputError(f"{option} must be a list of numbers, not {values!r}")
    for value in values:
        number(f"each of {option}", value, least, most)


def scales(option: str, value: Any, least: int = 1, most: int = 14) -> None:
    """Refuses all but a number of octaves, or "auto"."""
    if value != AUTO:
        whole(option, value, least, most)


def choice(option: str, value: Any, choices: Collection[str]) -> None:
    """Refuses all but one of these words."""
    if value not in list(choices):
        raise InputError(f"{option} must be one of {', '.join(choices)}, not {value!r}")
