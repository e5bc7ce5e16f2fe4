"""Runs one job at a time off the main thread. A newer job cancels the older, whose result is dropped."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from threading import Event
from typing import Any

from qtpy.QtCore import QCoreApplication, QObject, Signal

from s4tc_jax import InputError
from s4tc_jax.training.monitor import Monitor


class Job(Monitor):
    """Reports a training's progress, and stops it at its next step once it is cancelled."""

    def __init__(self, report: Callable[["Job", tuple[str, int, int]], None]) -> None:
        self.cancelled, self._report = Event(), report

    def track(self, items: Sequence[Any], what: str) -> Iterator[Any]:
        for done, item in enumerate(items):
            if self.cancelled.is_set():
                raise CancelledError
            self._report(self, (what, done, len(items)))
            yield item


class Background(QObject):
    """Its public signals arrive on the main thread, and only for the newest job."""

    progressed = Signal(str, int, int)
    finished = Signal(object)
    failed = Signal(str)
    _reported = Signal(object, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._thread, self._job = ThreadPoolExecutor(1), Job(self._reported.emit)
        self._job.cancelled.set()
        self._reported.connect(self._relay)
        # Python waits for the thread when it exits.
        QCoreApplication.instance().aboutToQuit.connect(self.cancel)  # type: ignore[union-attr]

    @property
    def busy(self) -> bool:
        """Whether a result is awaited."""
        return not self._job.cancelled.is_set()

    def start(self, work: Callable[[Monitor], Any]) -> None:
        """Queues `work`, in place of any earlier job."""
        self.cancel()
        self._job = Job(self._reported.emit)
        self._thread.submit(self._run, self._job, work)

    def cancel(self) -> None:
        """Gives up the current job."""
        self._job.cancelled.set()

    def _run(self, job: Job, work: Callable[[Monitor], Any]) -> None:
        try:
            if not job.cancelled.is_set():
                self._reported.emit(job, [work(job)])
        except CancelledError:
            return
        except (InputError, OSError) as error:
            self._reported.emit(job, str(error))
        except Exception as error:  # It would vanish with the thread, and the widget wait for ever.
            logging.getLogger(__name__).exception("s4tc failed")
            self._reported.emit(job, f"s4tc failed: {error!r}")

    def _relay(self, job: Job, news: Any) -> None:
        """`news` is a tuple of progress, a message of failure, or a list that holds the result."""
        if job.cancelled.is_set():
            return
        if isinstance(news, tuple):
            self.progressed.emit(*news)
            return
        job.cancelled.set()
        if isinstance(news, str):
            self.failed.emit(news)
        else:
            self.finished.emit(*news)
