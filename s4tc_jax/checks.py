"""Refusals of impossible settings."""

from s4tc_jax.errors import InputError


def whole(option: str, value: object, least: int, most: int = 10**9) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        span = f"from {least} to {most}" if most < 10**9 else f"of at least {least}"
        raise InputError(f"{option} must be a whole number {span}, not {value!r}")


def number(option: str, value: object, least: float = 1e-12, most: float = 1e12) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most:
        raise InputError(f"{option} must be a number from {least:g} to {most:g}, not {value!r}")


def numbers(option: str, values: object, least: float = 1e-12, most: float = 1e12) -> None:
    if not isinstance(values, tuple) or not values:
        raise InputError(f"{option} must be a list of numbers, not {values!r}")
    for value in values:
        number(f"each of {option}", value, least, most)


def scales(option: str, value: object) -> None:
    whole(option, value, 1, 14)
