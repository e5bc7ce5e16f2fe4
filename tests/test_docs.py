"""The pages that follow the code, and the docstrings that they come from."""

import ast
import pkgutil
import re
import runpy
import tomllib
from pathlib import Path

import jax
import numpy as np

HOME = Path(__file__).parents[1]


def test_the_reference_is_what_the_docstrings_give():
    script = runpy.run_path(str(HOME / "scripts/api_reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run scripts/api_reference.py"


def test_each_step_of_the_papers_names_a_function():
    names = re.findall(r"`(\w+(?:\.\w+)+)`", (HOME / "docs/methods.md").read_text(encoding="utf-8"))
    assert len(names) > 20
    assert all(callable(pkgutil.resolve_name(f"s4tc_jax.{name}")) for name in names)


def test_the_version_heads_the_changelog():
    heading = re.search(r"^## (.*)", (HOME / "CHANGELOG.md").read_text(encoding="utf-8"), re.M)
    assert (
        heading[1]
        == tomllib.loads((HOME / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    )


def test_every_public_function_and_class_has_a_docstring():
    missing = [
        f"{path.relative_to(HOME)}: {node.name}"
        for path in (HOME / "s4tc_jax").rglob("*.py")
        for node in ast.parse(path.read_text(encoding="utf-8")).body
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
        and node.name[0] != "_"
        and not ast.get_docstring(node)
    ]
    assert not missing


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, page = {}, (HOME / "docs/python.md").read_text(encoding="utf-8")
    with jax.numpy_dtype_promotion("standard"):  # as optax needs
        exec("".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)
    np.testing.assert_array_equal(names["mask"], names["labels"][0])
    assert names["loss"](names["own"], names["images"][5], names["masks"][5]) < 0.3
    assert (names["labels"][0] == names["masks"][5]).mean() > 0.9
    assert names["posterior"].shape == names["deployed"].shape == (64, 64, 2)


def test_links_in_the_docs_lead_somewhere():
    for page in [HOME / "README.md", *(HOME / "docs").rglob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page, target)
