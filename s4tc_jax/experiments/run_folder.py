"""A run's folder: its name, when it counts as done, and what may be replaced in it.

metrics.json is written last, and marks a finished run. An earlier run stays whole until the one that replaces
it has something to write.
"""

import hashlib
import json
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import yaml

from s4tc_jax.errors import InputError
from s4tc_jax.experiments.records import UNNAMED, Origin, essential, read_origin
from s4tc_jax.io.ownership import RECORDS, OutputFolder

ADVICE = "overwrite=true"


def run_name(config: dict[str, Any]) -> str:
    """Equal settings get equal names, so a sweep resumes, and sweeps into one folder share their runs."""
    method = "bayes" if config["bayes"] else config["context"].get("kind", "own")
    return f"{config['data']['kind']}-{method}-seed{config['seed']}-{_hash(essential(config))}"


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


class RunFolder:
    """Writes the run of a resolved `config` into a folder that has been claimed."""

    def __init__(self, folder: OutputFolder, config: dict[str, Any], origin: Origin) -> None:
        self.path, self._folder, self._config, self._origin = folder.path, folder, config, origin
        self._metrics, self._started = self.path / "metrics.json", False
        self._about = {
            self.path / "config.yaml": yaml.safe_dump(config, sort_keys=False, allow_unicode=True),
            self.path / "origin.json": json.dumps(origin._asdict(), indent=1),
        }
        # No other settings, data or code can carry on from it.
        key = _hash([essential(config), origin.data_hash, origin.code_hash])
        self.checkpoint = self.path / RECORDS / f"checkpoint-{key}"

    def result(self) -> dict[str, Any] | None:
        """The metrics of the run here, if it finished. Refuses those of other data or other code."""
        if not self._metrics.exists():
            return None
        self._folder.check([self._metrics, *self._about], overwrite=True)
        earlier = read_origin(self.path)
        for what in ("data", "code"):
            if getattr(earlier, f"{what}_hash") != getattr(self._origin, f"{what}_hash"):
                raise InputError(
                    f"the {what} has changed since {self.path} ran; choose another out=, or add {ADVICE}"
                )
        return json.loads(self._metrics.read_bytes())

    def check(self, images: Iterable[str] = ()) -> None:
        """Refuses a run that would replace a user's file, or an earlier run's results unasked.

        `images` names those that may get a picture. A run that was killed may be repeated.
        """
        self._folder.check(self._about, overwrite=True)
        repeated = not self._metrics.exists() and self._same_settings()
        outputs = [*self._results(), *map(self.picture, images)]
        self._folder.check(outputs, self._config["overwrite"] or repeated, option=ADVICE)

    def announce(self) -> None:
        """Records the run before it has results, so that a report can tell that it is missing."""
        if not any(path.exists() for path in self._results()):
            self._start()

    def join(self) -> bool:
        """Enters the run in its config's sweep, and returns whether it is new there."""
        entry = self.path / "sweeps" / (self._config["sweep"] or UNNAMED)
        if new := not entry.exists():
            self._folder.write(entry, "")
        return new

    def picture(self, image: str) -> Path:
        """Where the picture of the named image goes."""
        return self.path / "pictures" / f"{image}.png"

    def model(self, fold: int) -> Path:
        """Where a fold's model goes."""
        return self.path / (f"model-fold{fold}.safetensors" if fold else "model.safetensors")

    def writing(self, path: Path) -> AbstractContextManager[Path]:
        """Yields a draft that becomes `path` if the block succeeds."""
        self._start()
        return self._folder.writing(path)

    def write(self, path: Path, content: bytes | str) -> None:
        """Writes one of the run's results."""
        self._start()
        self._folder.write(path, content)

    def finish(self, metrics: dict[str, Any]) -> None:
        """Marks the run as done."""
        self.write(self._metrics, json.dumps(metrics, indent=1))
        for checkpoint in self.checkpoint.parent.glob(f"{self.checkpoint.name}*"):
            checkpoint.unlink()

    def _results(self) -> list[Path]:
        return [self._metrics, self.model(0), *self.path.glob("model-fold*"), self.path / "report.html"]

    def _same_settings(self) -> bool:
        path = self.path / "config.yaml"
        return path.exists() and essential(yaml.safe_load(path.read_bytes())) == essential(self._config)

    def _start(self) -> None:
        if self._started:
            return
        same = self._same_settings()
        stale = [*self._results(), *self.path.glob("pictures/**/*.png")]
        for path in stale if same else [*stale, *self.path.glob("sweeps/*")]:
            self._folder.remove(path)
        for path, text in self._about.items():
            self._folder.write(path, text)
        self._started = True
