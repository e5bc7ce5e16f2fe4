"""Units of length, as files spell them."""

import re
import unicodedata

MILLIMETRES = {"pm": 1e-9, "Å": 1e-7, "nm": 1e-6, "µm": 1e-3, "mm": 1.0, "cm": 10.0, "m": 1e3}
SPELLINGS = {
    "pm": "pm|picomet(er|re)",
    "Å": "å|a|[aå]ngstr(o|ö|oe)m",
    "nm": "nm|nanomet(er|re)",
    "µm": "[uμ]m|micron|micromet(er|re)",
    "mm": "mm|millimet(er|re)",
    "cm": "cm|centimet(er|re)",
    "m": "m|met(er|re)",
}
NO_SIZE = ("pixel", "pixels", "px", "inch", "inches", "in")  # Inches come from a printer's dpi.


def symbol(unit: str | None) -> str | None:
    """The key of `MILLIMETRES` for a spelling such as "micrometer", or None if it is no metric length."""
    # ImageJ writes letters beyond ASCII as Java does.
    plain = re.sub(r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), unit or "")
    plain = unicodedata.normalize("NFKC", plain).strip().lower()
    return next((key for key, forms in SPELLINGS.items() if re.fullmatch(f"({forms})s?", plain)), None)


def in_millimetres(unit: str | None) -> float | None:
    """The length of one unit, or None if it is no metric length."""
    return MILLIMETRES.get(symbol(unit) or "")
