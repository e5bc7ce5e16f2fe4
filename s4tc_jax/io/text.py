"""The lines of a text file that a person or a spreadsheet saved."""

import json
import unicodedata
from pathlib import Path

from s4tc_jax.errors import InputError


def read_lines(path: Path) -> list[str]:
    """The lines of a UTF-8 or UTF-16 file, without their endings."""
    try:
        raw = path.read_bytes()
        # The standard library's reader of byte-order marks: UTF-8 unless marked otherwise.
        return composed(raw.decode(json.detect_encoding(raw))).splitlines()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 or UTF-16 text; save it as UTF-8") from error


def composed(name: str) -> str:
    """macOS spells accents as separate characters."""
    return unicodedata.normalize("NFC", name)
