"""One classifier's files, and the locks that let any number of processes share them.

classifiers/.lock                 held for a moment around every change
classifiers/.turn-N               held by a job while it trains
classifiers/NAME/job.json         the latest job
classifiers/NAME/job.lock         held by that job's process, so the system frees it however that ends
classifiers/NAME/classifier.zip   the last classifier trained
"""

import fcntl
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from cellwatch.classification.archive import read_description, reporting_damage
from cellwatch.classification.descriptions import FORMAT, Job, State, Status
from cellwatch.errors import CellwatchError, InputError, NotFoundError
from cellwatch.store.files import check_format, make_folder, write_atomically

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
INTERRUPTED = "The job was cut off by a restart, a crash or a lack of memory. Train again."


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def try_lock(path: Path) -> BinaryIO | None:
    """The file, locked until it is closed, or None if someone else holds it."""
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


class Folder:
    def __init__(self, root: Path, name: str) -> None:
        if not re.fullmatch(NAME_PATTERN, name):
            raise InputError(
                "Expected a classifier name of up to 64 letters, digits, '_', '.' and '-' that starts with a letter "
                f"or digit, got {name[:80]!r}."
            )
        self.name = name
        self.path = root / name
        self.archive = self.path / "classifier.zip"
        self.job_lock = self.path / "job.lock"
        self._job = self.path / "job.json"

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Keep every other thread and process from changing any classifier. It cannot be nested."""
        make_folder(self.path.parent)
        with (self.path.parent / ".lock").open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def exists(self) -> bool:
        return self._job.exists() or self.archive.exists()

    def not_found(self) -> NotFoundError:
        return NotFoundError(f"There is no classifier named {self.name!r}. List the classifiers, or train it first.")

    def is_busy(self) -> bool:
        """Whether a job's process is alive. Ask while `changing`, since asking takes the lock for a moment."""
        with suppress(FileNotFoundError):
            if (lock := try_lock(self.job_lock)) is None:
                return True
            lock.close()
        return False

    def read_job(self) -> Job | None:
        with suppress(FileNotFoundError), reporting_damage(self.name):
            stored = json.loads(self._job.read_bytes())
            check_format(f"The job of the classifier {self.name!r}", stored["format"], FORMAT)
            return Job.model_validate(stored)
        return None

    def write_job(self, job: Job) -> None:
        with write_atomically(self._job) as file:
            file.write(json.dumps({"format": FORMAT, **job.model_dump(mode="json")}).encode())

    def update_job(self, job_id: str, archive: bytes | None = None, **changes: Any) -> None:
        """Record a job's progress or result, unless it was deleted or has ended meanwhile."""
        with self.changing():
            job = self.read_job()
            if job is None or job.id != job_id or not job.unfinished:
                return
            if archive is not None:
                with write_atomically(self.archive) as file:
                    file.write(archive)
            job = job.model_copy(update=changes)
            self.write_job(job if job.unfinished else job.model_copy(update={"stage": None, "finished_at": now()}))
            if not job.unfinished:  # The process takes a moment to exit, and the next job need not wait for that.
                self.job_lock.unlink(missing_ok=True)

    def status(self) -> Status:
        """A damaged classifier shows as failed, so that it does not hide the others in a list."""
        job, classifier, problem = None, None, None
        try:
            job = self._settled_job()
            with suppress(FileNotFoundError):
                classifier = read_description(self.archive)
        except CellwatchError as error:
            problem = str(error)
        if not (job or classifier or problem):
            raise self.not_found()
        if job and classifier and classifier.job_id == job.id and job.state != State.SUCCEEDED:
            # The classifier is saved before its job is.
            job = job.model_copy(update={"state": State.SUCCEEDED, "stage": None, "error": None})
        if job and (job.state != State.SUCCEEDED or not problem):
            return Status(name=self.name, state=job.state, error=job.error, job=job, classifier=classifier)
        state = State.FAILED if problem else State.SUCCEEDED
        return Status(name=self.name, state=state, error=problem, job=job, classifier=classifier)

    def _settled_job(self) -> Job | None:
        job = self.read_job()
        if job and job.unfinished:
            with self.changing():
                job = self.read_job()
                if job and job.unfinished and not self.is_busy():
                    return job.model_copy(update={"state": State.FAILED, "stage": None, "error": INTERRUPTED})
        return job
