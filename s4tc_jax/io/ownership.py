"""An output folder has one writer at a time, and loses only files that s4tc wrote and nobody has edited.

`FOLDER/.s4tc/written` lists the name and hash of each file written. A line is added before its file appears,
so the list is right wherever a run is killed. The lock beside it is the system's, and ends with the process.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock, Timeout

from s4tc_jax.errors import InputError

RECORDS = ".s4tc"
UNFINISHED = "unfinished"  # among the records: what a killed run can resume from


class OutputFolder:
    """A folder held by `claim`. Its methods take paths that start with `path`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._list, self._scratch = path / RECORDS / "written", path / RECORDS / "scratch"
        self._written = set(self._list.read_bytes().splitlines() if self._list.exists() else ())
        shutil.rmtree(self._scratch, ignore_errors=True)  # what a killed run left half written

    def owns(self, path: Path) -> bool:
        """Whether `path` is exactly as s4tc wrote it."""
        return path.exists() and self._line(path, path) in self._written

    def check(
        self,
        outputs: Iterable[Path],
        overwrite: bool,
        inputs: Iterable[Path] = (),
        option: str = "--overwrite",
    ) -> None:
        """Refuses, before any work is done, outputs that exist and may not be replaced.

        With `overwrite`, which the user sets by `option`, s4tc's own files may be, unless they are `inputs`.
        """
        existing = [path for path in outputs if path.exists()]
        protected = {_identity(path) for path in inputs if path.exists()}
        for path in existing:
            if _identity(path) in protected:
                raise InputError(f"{path}: is an input and would be overwritten; choose another folder")
            self._refuse_foreign(path)
        if existing and not overwrite:
            raise InputError(f"{existing[0]}: already exists; choose another output folder, or add {option}")

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Yields a path of the same name elsewhere, for a file or folder that becomes `path` on success."""
        self._scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._scratch) as scratch:
            draft = Path(scratch) / path.name
            yield draft
            self._refuse_foreign(path)
            line = self._line(path, draft)
            with self._list.open("ab") as file:
                file.write(b"\n" + line)  # The break comes first, to end a line that a full disk cut short.
            self._written.add(line)
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                shutil.move(path, tempfile.mkdtemp(dir=scratch))
            shutil.move(draft, path)

    def write(self, path: Path, content: bytes | str) -> None:
        """Writes bytes, or text as UTF-8."""
        with self.writing(path) as draft:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)

    def remove(self, path: Path) -> None:
        """Deletes a stale file or store if it is s4tc's own, and leaves any other."""
        if self.owns(path):
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)

    def _refuse_foreign(self, path: Path) -> None:
        if os.path.lexists(path) and not self.owns(path):
            raise InputError(
                f"{path}: exists, and s4tc has no record of writing it as it is now, so it is never "
                "overwritten; move it, or choose another output folder"
            )

    def _line(self, path: Path, content: Path) -> bytes:
        total = hashlib.sha256()
        for part in sorted(content.rglob("*")) if content.is_dir() else [content]:
            total.update(os.fsencode(part.relative_to(content).as_posix()))
            if part.is_file():
                with part.open("rb") as file:
                    total.update(hashlib.file_digest(file, "sha256").digest())
        name = quote(os.fsencode(path.relative_to(self.path).as_posix()))
        return f"{total.hexdigest()} {name}".encode()


@contextmanager
def claim(folder: Path, wait: bool = False) -> Iterator[OutputFolder]:
    """Holds `folder` for one run. Refuses or waits if a live run has it. Writing nothing leaves no trace."""
    records = folder / RECORDS
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    records.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(records / "lock", timeout=-1 if wait else 0).acquire()
    except Timeout as error:
        raise InputError(
            f"{folder}: another run of s4tc is writing there; wait for it, or choose another output folder"
        ) from error
    with lock:
        try:
            yield OutputFolder(folder)
        finally:
            if not any((records / name).exists() for name in ("written", UNFINISHED)):
                shutil.rmtree(records, ignore_errors=True)
                with suppress(OSError):  # A folder that is not empty stays.
                    for path in made:
                        path.rmdir()


def _identity(path: Path) -> tuple[int, int]:
    """Equal for two names of one file: links, and file systems that ignore case."""
    status = path.stat()
    return status.st_dev, status.st_ino
