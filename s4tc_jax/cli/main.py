"""The `s4tc` script. Each command is a module here with `main(arguments)`, imported only when it is run."""

import atexit
import gc
import importlib
import sys

from s4tc_jax.errors import InputError

COMMANDS = {
    "train": "train a model, or run a sweep",
    "predict": "label images with a trained model",
    "evaluate": "score predicted masks against true ones",
    "denoise": "clean any classifier's labels from its confusion matrix",
    "report": "make tables and plots from finished runs",
}


def main() -> None:
    """Runs the command in `sys.argv`. A user's mistake exits with one message."""
    command, *arguments = sys.argv[1:] or ["--help"]
    if command in ("-h", "--help"):
        print("usage: s4tc COMMAND [--help] ...\n\nContext for any pixel labeller.\n")
        print("\n".join(f"  {name:<10}{purpose}" for name, purpose in COMMANDS.items()))
        return
    if command not in COMMANDS:
        sys.exit(f"s4tc: unknown command {command!r}; choose from {', '.join(COMMANDS)}")
    # Importing and tracing make many objects that last, which collecting would visit again and again.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    importlib.import_module("s4tc_jax.cli.console")  # makes any text printable, for --help too
    try:
        importlib.import_module(f"s4tc_jax.cli.{command}").main(arguments)
    except (InputError, OSError) as error:
        sys.exit(f"s4tc {command}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
