"""Settings of the whole process, which a command may change and the library may not."""

import os
from pathlib import Path

import jax

from s4tc_jax.scalespace.allocator import keep_freed_memory


def speed_up() -> None:
    keep_freed_memory()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        home = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser()
        jax.config.update("jax_compilation_cache_dir", str(home / "s4tc" / "programs"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
