import ast
import subprocess
import sys
from pathlib import Path

import pytest

import s4tc_jax

PACKAGE = Path(s4tc_jax.__file__).parent
FRONT = ("s4tc_jax.cli", "hydra", "omegaconf", "wandb", "rich")
FORBIDDEN = {"host": FRONT, "core": (*FRONT, "s4tc_jax.host", "pathlib", "os", "PIL", "safetensors")}


@pytest.mark.parametrize("layer", FORBIDDEN)
def test_imports_point_down(layer):
    for path in (PACKAGE / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for name in (
                    f"{getattr(node, 'module', None) or ''}.{alias.name}.".lstrip(".") for alias in node.names
                ):
                    assert not name.startswith(tuple(f"{top}." for top in FORBIDDEN[layer])), (path, name)


def test_the_whole_library_loads_without_hydra_or_wandb():
    code = "import sys; sys.modules.update(hydra=None, omegaconf=None, wandb=None); from s4tc_jax import *"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
