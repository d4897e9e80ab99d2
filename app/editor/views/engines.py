"""The two child processes, as signals: one checks, and so is never held up by the other, which runs."""

from collections.abc import Sequence

from PySide6.QtCore import QObject, QTimer, Signal

from clflow.app.editor.engine import answers, requests
from clflow.app.editor.engine.link import Link

_GRACE_MS = 1000  # for a job to end its item and close its files
_CHECKERS = (requests.Check, requests.Poll, requests.Glance, requests.Import, requests.ListDevices)
_WORK = (requests.Preview, requests.RunAll)


class Engines(QObject):
    answered = Signal(object)
    lost = Signal(str, object)  # the runner is gone, with its values: why, and the nodes that may be to blame
    busy_changed = Signal()
    _heard = Signal(object, object)

    def __init__(self) -> None:
        super().__init__()
        self._heard.connect(self._hear)
        self._checker, self.runner = Link(self._heard.emit), Link(self._heard.emit, yields=True)
        self._awaited = self._served = self._job = self._stopped = 0
        self._since_stop: object = None  # the latest work, which a stop that came before it must not take along
        self._suspects: Sequence[str] = ()
        self._deadline = QTimer(self, singleShot=True, interval=_GRACE_MS)
        self._deadline.timeout.connect(self._enforce_stop)

    @property
    def busy(self) -> bool:
        return self._served < self._awaited

    @property
    def in_job(self) -> bool:
        return self._served < self._job

    def send(self, request: object) -> None:
        number = (self._checker if isinstance(request, _CHECKERS) else self.runner).send(request)
        if isinstance(request, _WORK):
            was_busy = self.busy
            self._awaited = number
            self._job = number if isinstance(request, requests.RunAll) else self._job
            self._since_stop = request
            if not was_busy or isinstance(request, requests.RunAll):
                self.busy_changed.emit()

    def stop(self) -> None:
        """A kernel cannot be interrupted, so a runner that does not stop by itself is killed."""
        self._stopped = self._awaited
        self._since_stop = None
        if self.busy and not self._deadline.isActive():
            self.runner.send(requests.Halt())
            self._deadline.start()

    def close(self) -> None:
        self._checker.kill()
        self.runner.kill()

    def _enforce_stop(self) -> None:
        later = self._since_stop
        self._replace_runner("" if later else "Stopped.", ())
        if later:
            self.send(later)

    def _replace_runner(self, why: str, suspects: Sequence[str]) -> None:
        self._deadline.stop()
        self.runner.kill()
        self.runner = Link(self._heard.emit, yields=True)
        self._suspects = ()
        self._awaited = self._served = self._job = 0
        self.lost.emit(why, suspects)
        self.busy_changed.emit()

    def _hear(self, link: Link, answer: object) -> None:
        if link not in (self._checker, self.runner):
            return
        if isinstance(answer, answers.Died):
            cause = answer.cause
            if not link.sent:  # it cannot even start, and another would not
                self.answered.emit(answers.Said(f"The engine cannot start ({cause}).", failed=True))
            elif link is self.runner:
                self._replace_runner(f"The engine crashed ({cause})", self._suspects or ("",))
            else:
                self._checker = Link(self._heard.emit)
                self.answered.emit(answers.Said(f"Checking the workflow crashed ({cause}).", failed=True))
        elif isinstance(answer, answers.Started):
            self._suspects = answer.suspects
        elif not isinstance(answer, answers.Idle):
            self.answered.emit(answer)
        elif link is self.runner:
            self._served = answer.served
            if self._served >= self._stopped:
                self._deadline.stop()
            self.busy_changed.emit()
