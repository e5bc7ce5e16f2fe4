import importlib
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

from s4tc_jax.cli.runtime import speed_up

DATA = Path(os.environ.get("S4TC_DATA", Path(__file__).parents[2] / "shared" / "data"))

# All processes share compiled programs, away from the user's own cache.
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / ".pytest_cache")
# Strict, in this process and in the commands that it starts.
for option, value in {"jax_numpy_dtype_promotion": "strict", "jax_numpy_rank_promotion": "raise"}.items():
    os.environ[option.upper()] = value
    jax.config.update(option, value)
# Most of the tests' time goes to compiling. This saves a third of it, and `_optimising` half of the rest.
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))


@pytest.fixture(scope="session", autouse=True)
def _as_a_command_runs():
    speed_up()


@pytest.fixture(scope="module", autouse=True)
def _optimising(request):
    """Programs are optimised only in modules that set OPTIMISED, as they run long enough to repay it."""
    plain = not getattr(request.module, "OPTIMISED", False)
    jax.config.update("jax_disable_most_optimizations", plain)
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(plain)


def pytest_runtest_setup(item):
    if item.get_closest_marker("data") and not DATA.is_dir():
        pytest.skip("the public data sets are absent; set S4TC_DATA")


@pytest.fixture
def compiled(caplog):
    """A list that gets each program, with its argument shapes, as JAX lowers it."""
    programs = []

    def note(record):
        if record.getMessage().startswith("Compiling"):
            programs.append(record.getMessage())

    caplog.handler.addFilter(note)
    with jax.log_compiles():
        yield programs
    caplog.handler.removeFilter(note)


@pytest.fixture(scope="session")
def data():
    return DATA


@pytest.fixture(scope="session")
def s4tc():
    """Runs the installed script in a new process."""

    def run(*arguments, cwd=None, check=True):
        script = Path(sys.executable).with_name("s4tc")
        done = subprocess.run([script, *map(str, arguments)], capture_output=True, text=True, cwd=cwd)
        assert (done.returncode == 0) == check, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def command():
    """Runs a command in this process, which is quicker. A mistake raises InputError."""

    def run(name, *arguments):
        # Hydra shuts logging down, at which absl's handler would close pytest's own stream.
        with mock.patch.object(sys, "argv", []), mock.patch("logging.shutdown"):
            importlib.import_module(f"s4tc_jax.cli.{name}").main(list(map(str, arguments)))

    return run


@pytest.fixture(scope="session")
def scenes_run(s4tc, tmp_path_factory):
    """The default training, under a name that Hydra's grammar would refuse."""
    out = tmp_path_factory.mktemp("runs") / "scène 2024_01, [a=b] #'&${x}"
    s4tc("train", f"out={out}")
    return out


@pytest.fixture(scope="session")
def weights():
    """Random ones, for a small network of DINOv2's form."""
    width = 128
    matrices = {"embeddings.patch_embeddings.projection": (width, 3, 14, 14), "layernorm": (width,)}
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 10, width),
    }
    for layer in ("encoder.layer.0.", "encoder.layer.1."):
        square = ["attention.output.dense", *(f"attention.attention.{n}" for n in ("query", "key", "value"))]
        matrices |= {layer + name: (width, width) for name in square}
        matrices |= {layer + "mlp.fc1": (32, width), layer + "mlp.fc2": (width, 32)}
        matrices |= {layer + name: (width,) for name in ("norm1", "norm2")}
        shapes |= {f"{layer}layer_scale{i}.lambda1": (width,) for i in (1, 2)}
    for name, shape in matrices.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    random = np.random.default_rng(0)
    return {name: np.float32(random.normal(0, 0.1 if len(s) > 1 else 1, s)) for name, s in shapes.items()}


@pytest.fixture(scope="session")
def network(weights, tmp_path_factory):
    folder = tmp_path_factory.mktemp("network")
    save_file(weights, folder / "model.safetensors")
    return folder
