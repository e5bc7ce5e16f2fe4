"""Labels many files into one folder, on any workers. Those that a killed run finished are not done again."""

import json
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from s4tc_jax.errors import InputError
from s4tc_jax.inference.files import FileLabeller, Outcome
from s4tc_jax.inference.large_files import Track, label_large
from s4tc_jax.inference.workers import ClusterError, Workers
from s4tc_jax.io.areas import HEADER
from s4tc_jax.io.confusion import write_csv
from s4tc_jax.io.journal import Journal, stamp
from s4tc_jax.io.ownership import OutputFolder


def label_files(
    labeller: FileLabeller,
    paths: Sequence[Path],
    folder: OutputFolder,
    overwrite: bool,
    start_workers: Callable[[], AbstractContextManager[Workers]],
    track: Track,
) -> list[Outcome]:
    """An outcome for each file. The workers share `labeller`, and start once the outputs are allowed."""
    journal, stamps = Journal(folder, "files", labeller.key()), {path: stamp(path) for path in paths}
    begun = set(journal["begun"]["stamps"].tolist() if "begun" in journal else ())
    outputs = {path: labeller.outputs(path, folder.path) for path in paths}
    table = folder.path / "areas.csv"
    # A run that resumes may replace what it wrote before.
    for resumed in (True, False):
        own = [output for path in paths if (stamps[path] in begun) == resumed for output in outputs[path]]
        folder.check(
            own + [table] * (labeller.areas and resumed == bool(begun)), overwrite or resumed, labeller.inputs
        )
    outcomes = {path: done for path in paths if (done := _recalled(journal, stamps[path], folder))}

    def note(path: Path, outcome: Outcome) -> None:
        outcomes[path] = outcome
        if not outcome.failure:
            written = [str(own.relative_to(folder.path)) for own in outputs[path] if own.exists()]
            journal[stamps[path]] = {"outcome": json.dumps(outcome), "written": written}

    with start_workers() as workers:
        journal.begin()
        journal["begun"] = {"stamps": list(stamps.values())}
        left, large = [path for path in paths if path not in outcomes], []
        results = workers(partial(_label, journal.path), [path.absolute() for path in left])
        for result, path in zip(track(results, "labelling", len(left)), left, strict=True):
            if result is None:
                large.append(path)
                continue
            outcome, staged = result
            note(path, _attempt(partial(_adopt, folder, staged, outputs[path], outcome)))
        for path in large:
            note(path, _attempt(partial(label_large, labeller, path, folder, workers, track)))
    if labeller.areas:
        with folder.writing(table) as draft:
            write_csv(draft, [list(HEADER), *(row for path in paths for row in outcomes[path].areas)])
    journal.end()
    return [outcomes[path] for path in paths]


def _recalled(journal: Journal, name: str, folder: OutputFolder) -> Outcome | None:
    if name in journal and all(folder.owns(folder.path / own) for own in journal[name]["written"]):
        return Outcome(*json.loads(journal[name]["outcome"].item()))
    return None


def _attempt(work: Callable[[], Outcome]) -> Outcome:
    """One file's fault does not stop the others."""
    try:
        return work()
    except ClusterError:
        raise
    except InputError as error:
        return Outcome(failure=str(error))


def _label(room: Path, labeller: FileLabeller, path: Path) -> tuple[Outcome, Path] | None:
    """Writes a file's outputs into a new folder in `room`, as only the caller may touch the real one.

    None stands for a file that stays on disk, whose blocks are tasks of their own.
    """
    if not room.is_dir():
        raise ClusterError(f"a worker cannot see {room}; all must have the files under the same paths")
    staged = Path(tempfile.mkdtemp(dir=room))
    try:
        image = labeller.read(path)
        return None if image.lazy else (labeller.label(image, OutputFolder(staged)), staged)
    except InputError as error:
        return Outcome(failure=str(error)), staged


def _adopt(folder: OutputFolder, staged: Path, outputs: list[Path], outcome: Outcome) -> Outcome:
    """Moves a file's outputs into place, and deletes those that an earlier run wrote in another format."""
    for output in outputs if not outcome.failure else ():
        if (own := staged / output.relative_to(folder.path)).exists():
            with folder.writing(output) as draft:
                own.rename(draft)
        else:
            folder.remove(output)
    return outcome
