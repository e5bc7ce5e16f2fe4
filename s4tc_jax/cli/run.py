"""One run of `s4tc train`: recognises a finished one, or else does the work and records it."""

from pathlib import Path
from typing import Any, NamedTuple

from s4tc_jax.cli.console import console
from s4tc_jax.cli.tracking import check_mode, tracked
from s4tc_jax.errors import InputError
from s4tc_jax.experiments.fingerprints import code_hash, data_hash
from s4tc_jax.experiments.records import Origin
from s4tc_jax.experiments.results import DECISIVE, figures_by_stage
from s4tc_jax.experiments.run_folder import RunFolder, run_name
from s4tc_jax.io.ownership import claim


class Job(NamedTuple):
    """What Hydra knows of a run, as plain values."""

    config: dict[str, Any]
    overrides: list[str]
    choices: dict[str, str | None]
    title: str  # the overrides that set it apart in its sweep
    swept: bool
    searched: bool  # a search chose its settings, and waits for its error


def run(job: Job) -> float | None:
    """Does the job, and returns its held-out error: 100 less the last stage's mean IoU."""
    config = job.config
    _check(config)
    root = Path(config["out"]).expanduser()
    out = root / run_name(config) if job.swept else root
    cache = Path(config["cache"]).expanduser() if config["cache"] else root / "cache" if job.swept else None
    names = {
        "name": (job.swept and job.title) or out.name,
        "group": config["sweep"] or (root.resolve().name if job.swept else None),
    }
    origin = Origin(job.overrides, job.choices, data_hash(config, [root]), code_hash(config))
    # A search may draw the same settings twice at once. The second job then takes the first one's result.
    with claim(out, wait=job.searched) as claimed:
        folder = RunFolder(claimed, config, origin)
        if job.swept and not config["overwrite"] and (metrics := folder.result()):
            console.print(f"{out} is already done.")
            if folder.join():
                with tracked(config, out, names) as tracker:
                    tracker.log_results(metrics)
        else:
            folder.check()
            from s4tc_jax.cli.training import work  # A finished sweep need not wait for JAX.

            metrics = work(config, folder, cache, names, job.swept)
    stages = figures_by_stage(metrics, config["data"].get("score"))
    if stages and DECISIVE in stages[-1]:
        return 100 - stages[-1][DECISIVE]
    if job.searched:
        raise InputError(f"{out} has no held-out score for the search to improve; label more files")
    return None


def _check(config: dict[str, Any]) -> None:
    check_mode(config)
    if not isinstance(config["overwrite"], bool):
        raise InputError(f"overwrite must be true or false, not {config['overwrite']!r}")
    name = config["sweep"]
    if name is not None and (not isinstance(name, str) or name.startswith(".") or Path(name).name != name):
        raise InputError(f"sweep must be a name that a file could have, not {name!r}")
