"""Runs the jobs, several at once, so that decoding, upscaling and encoding overlap."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path

from armcuda.atomic import partial_file, protecting, publish, refuse_input, remove_leftovers
from armcuda.files import formats
from armcuda.files.branch_map import LEGEND
from armcuda.files.enlarging import Enlarger, engine_lock
from armcuda.files.jobs import Job, JobList
from armcuda.files.ledger import digest_of, source_stamp
from armcuda.files.ranks import Rank
from armcuda.files.report import Report
from armcuda.files.settings import Settings
from armcuda.files.tasks import Task, announce, open_task, pass_on_notes
from armcuda.native import default_threads

# Pictures run side by side while their results fit in this many bytes. Larger ones run alone.
SHARED_BYTES = 2**29
MOST_WORKERS = 16


class Batch:
    def __init__(
        self,
        sources: Sequence[str | Path],
        output: str | Path | None,
        settings: Settings,
        report: Report,
        rank: Rank,
    ) -> None:
        self._settings = settings.replace(device=rank.device(settings.device))
        self._report, self._rank = report, rank
        self._engine_lock, self._stopping = engine_lock(self._settings), threading.Event()
        self.listing = JobList(sources, output, settings, self._settings.upscaler.target.tag)
        if not self.listing.jobs and not self.listing.problems:
            raise ValueError(f"no pictures or videos in {', '.join(map(str, sources))}")
        if len(sources) == 1 and not self.listing.folders and not rank.is_launched:
            self._rank = Rank()  # one file is nothing to share, whatever RANK says
        self.failures: dict[Path, Exception] = {}
        self.written = self.skipped = 0
        self._running: dict[Future[bool], tuple[Job, int]] = {}
        self._workers = min((settings.threads or default_threads()) + 2, MOST_WORKERS)

    def run(self) -> None:
        """A file that fails is reported and kept in `failures`, and the rest go on."""
        if self._rank.index == 0:
            for path, error in self.listing.problems:
                self._fail(path, error)
            for path in self.listing.earlier_results:
                self._report.say(f"{path} is a result of another input, and is left out")
        jobs = self._rank.share(self.listing.jobs)
        for folder in {job.target.parent for job in self.listing.jobs}:
            remove_leftovers(folder)
        with (
            protecting(self.listing.inputs),
            self._report.progress(len(jobs), "file") as advance,
            ThreadPoolExecutor(self._workers, "armcuda-file") as pool,
        ):
            try:
                for job in jobs:
                    if not self._start(job, pool, advance):
                        advance()
                while self._running:
                    self._collect(advance)
            finally:
                self._stopping.set()
        if self.listing.folders or len(self.listing.jobs) > 1 or self._rank.count > 1:
            self._report.say(self._summary(len(self.listing.jobs) - len(jobs)))

    def _start(self, job: Job, pool: ThreadPoolExecutor, advance: Callable[[], object]) -> bool:
        try:
            if self._is_done(job):
                self.skipped += 1
                if len(self.listing.jobs) == 1:
                    self._report.say(f"{job.target} is up to date")
                return False
            refuse_input(job.target)
            stamp = source_stamp(job.source)
            wanted = formats.named_format(job.target.suffix)
            task = open_task(job.source, formats.identify(job.source), wanted, self._settings)
        # Codecs raise all manner of things, and one file must not stop the others.
        except Exception as error:
            self._fail(job.source, error)
            return False
        memory = min(task.memory or SHARED_BYTES, SHARED_BYTES)
        while (
            len(self._running) >= self._workers
            or memory + sum(taken for _, taken in self._running.values()) > SHARED_BYTES
        ):
            self._collect(advance)
        announce(task, job.source, job.target, self._report)
        if job.map_target:
            self._report.say(f"{job.map_target}: {LEGEND}")
        future = pool.submit(copy_context().run, self._write, job, task, stamp)
        self._running[future] = job, memory
        return True

    def _write(self, job: Job, task: Task, stamp: str) -> bool:
        """False if another rank wrote the film that they shared."""
        recorded = not job.named or job.map_target
        version = stamp, digest_of(job.source) if recorded else ""
        self.listing.make_folder(job.target.parent)
        with self._report.progress(task.frames, "frame") as advance:
            enlarger = Enlarger(self._settings, advance, self._check_stop, self._engine_lock)
            with task.prepared(job.target, self._key(job), enlarger) as ours:
                if not ours:
                    return False
                with self._output(job, job.target, version) as partial:
                    task.run(partial, enlarger)
        pass_on_notes(task, job.source, self._report)
        if job.map_target:
            from armcuda.files.pictures.task import write_map

            with self._output(job, job.map_target, version) as partial:
                write_map(partial, enlarger.branch_map)
        return True

    @contextmanager
    def _output(self, job: Job, target: Path, version: tuple[str, str]) -> Iterator[Path]:
        named = job.named and target == job.target
        target = target.resolve() if named else target  # a link that the user named is followed
        with partial_file(target, job.source) as partial:
            yield partial
            if named:
                publish(partial, target)
                return
            ledger = self.listing.ledger(target.parent)
            with ledger.locked():
                if not self.listing.may_write(target, job.source):
                    target = self._make_way(job, target)
                ledger.add(target.name, partial, job.source, version, self._key(job))
                publish(partial, target)

    def _make_way(self, job: Job, taken: Path) -> Path:
        """Another run's result is given way to. Anything else may be a user at work on the file."""
        if taken != job.target or not self.listing.ledger(taken.parent).record_of(taken.name):
            raise ValueError(f"{taken} has appeared or changed, and is left alone: run again")
        self.listing.rename(job)
        self._report.say(f"{job.source} -> {job.target}, as another run has taken {taken}")
        return job.target

    def _key(self, job: Job) -> str:
        return self._settings.key(job.is_video)

    def _check_stop(self) -> None:
        if self._stopping.is_set():
            raise CancelledError

    def _is_done(self, job: Job) -> bool:
        def is_current(target: Path) -> bool:
            ledger = self.listing.ledger(target.parent)
            record = ledger.record_of(target.name)
            if not record or record.settings != self._key(job):
                return False
            return ledger.was_made_from(record, job.source) and (
                record.source_stamp == source_stamp(job.source)
                or record.source_digest == digest_of(job.source)
            )

        return not job.named and all(map(is_current, filter(None, [job.target, job.map_target])))

    def _collect(self, advance: Callable[[], object]) -> None:
        for future in wait(self._running, return_when=FIRST_COMPLETED).done:
            job, _ = self._running.pop(future)
            try:
                ours = future.result()
                self.written += ours
                self.skipped += not ours
            except Exception as error:
                self._fail(job.source, error)
            advance()

    def _fail(self, source: Path, error: Exception) -> None:
        self._report.fail(source, error)
        if len(self.listing.jobs) > 1:  # a traceback would keep the file's pixels alive
            error.__traceback__ = error.__cause__ = error.__context__ = None
        self.failures[source] = error

    def _summary(self, left_to_others: int) -> str:
        counts = {
            "already done": self.skipped,
            "failed": len(self.failures),
            "left to other ranks": left_to_others,
            "passed over as neither picture nor video": self.listing.passed_over,
        }
        parts = [f"{self.written} written", *(f"{n} {what}" for what, n in counts.items() if n)]
        return (f"rank {self._rank.index}: " if self._rank.count > 1 else "") + ", ".join(parts)
