"""Settings of the whole process, which a command may change and the library may not."""

import functools
import os
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax

from s4tc_jax.scalespace.allocator import keep_freed_memory

CACHE_BYTES = 2**29
UNREADABLE = r"Error reading persistent compilation cache entry for '(.*?)': "  # JAX's warning


@functools.cache
def speed_up() -> None:
    """Keeps freed memory, and keeps compiled programs between runs unless the user has told JAX where."""
    keep_freed_memory()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = cache_folder()
        trim(folder, CACHE_BYTES)
        _replace_damaged(folder)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def cache_folder() -> Path:
    """Where compiled programs go. The XDG rules ignore a value that is empty or relative."""
    home = Path(os.environ.get("XDG_CACHE_HOME", "")).expanduser()
    return (home if home.is_absolute() else Path.home() / ".cache") / "s4tc" / "programs"


def trim(folder: Path, size: int) -> None:
    """Deletes the entries used longest ago, down to `size` bytes.

    JAX's own cap would read a file for every entry on each write, and fails on entries written without it.
    """
    with suppress(OSError):  # Another run is trimming, or the folder is read-only.
        entries = [(path.stat(), path) for path in folder.glob("*-cache")]
        for status, path in sorted(entries, key=lambda entry: -max(entry[0].st_atime, entry[0].st_mtime)):
            if (size := size - status.st_size) < 0:
                path.unlink()


def _replace_damaged(folder: Path) -> None:
    """JAX warns of an entry that a killed run cut short and compiles again, but writes only if it is gone."""
    show = warnings.showwarning

    def handle(message: Any, *details: Any, **more: Any) -> None:
        if not (damaged := re.match(UNREADABLE, str(message))):
            show(message, *details, **more)
            return
        with suppress(OSError):  # The warning names the function, and not which of its entries.
            for path in folder.glob(f"{damaged[1]}-*-cache"):
                path.unlink()

    warnings.filterwarnings("always", UNREADABLE)
    warnings.showwarning = handle
