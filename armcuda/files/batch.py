"""Runs the jobs, several at once, so that decoding, upscaling and encoding overlap."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from armcuda import progress
from armcuda.atomic import partial_file, protecting, publish, refuse_input, remove_leftovers
from armcuda.files import formats
from armcuda.files.branch_map import LEGEND
from armcuda.files.enlarging import Enlarger, engine_lock
from armcuda.files.jobs import Job, JobList
from armcuda.files.ledger import digest_of, is_unchanged, source_stamp
from armcuda.files.overlap import POLL_SECONDS, Watch, interruptibly
from armcuda.files.ranks import Rank
from armcuda.files.report import Report, Show
from armcuda.files.settings import Settings
from armcuda.files.tasks import Task, announce, open_task, pass_on_notes
from armcuda.native import default_threads

# Pictures run side by side while their results fit in this many bytes. Larger ones run alone.
SHARED_BYTES = 2**29
MOST_WORKERS = 16


class _Running(NamedTuple):
    job: Job
    memory: int
    watch: Watch


class Batch:
    """Reports its progress to the observer of the thread that runs it, which can stop it."""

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
        self._engine_lock = engine_lock(self._settings)
        self.listing = JobList(sources, output, self._settings)
        if not self.listing.jobs and not self.listing.problems:
            raise ValueError(f"no pictures or videos in {', '.join(map(str, sources))}")
        if len(sources) == 1 and not self.listing.folders and not rank.is_launched:
            self._rank = Rank()  # one file is nothing to share, whatever RANK says
        self.failures: dict[Path, Exception] = {}
        self.written = self.skipped = 0
        self._running: dict[Future[bool], _Running] = {}
        self._outer, self._finished, self._total = progress.observer(), 0, 1
        self._show: Show = lambda _done: None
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
        self._outer, self._total = progress.observer(), len(jobs) or 1
        with (
            protecting(self.listing.inputs),
            self._report.bar(len(jobs), "file") as self._show,
            progress.observed(lambda _share: self._pass_on_progress()),
            ThreadPoolExecutor(self._workers, "armcuda-file") as pool,
        ):
            try:
                for job in jobs:
                    if not self._start(job, pool):
                        self._finished += 1
                    self._pass_on_progress()
                while self._running:
                    self._collect()
            finally:
                for running in self._running.values():
                    running.watch.stopped = True
        if self.listing.folders or len(self.listing.jobs) > 1 or self._rank.count > 1:
            self._report.say(self._summary(len(self.listing.jobs) - len(jobs)))

    def _start(self, job: Job, pool: ThreadPoolExecutor) -> bool:
        # Codecs raise all manner of things, and one file must not stop the others.
        def opened() -> tuple[Task, str] | Exception | None:
            try:
                if self._is_done(job):
                    return None
                refuse_input(job.target)
                stamp, kind = source_stamp(job.source), formats.identify(job.source)
                wanted = formats.named_format(job.target.suffix)
                return open_task(job.source, kind, wanted, self._settings), stamp
            except Exception as error:
                return error

        if isinstance(found := interruptibly(opened), Exception):
            self._fail(job.source, found)
            return False
        if found is None:
            self.skipped += 1
            if len(self.listing.jobs) == 1:
                self._report.say(f"{job.target} is up to date")
            return False
        task, stamp = found
        memory, watch = min(task.memory or SHARED_BYTES, SHARED_BYTES), Watch()
        while (
            len(self._running) >= self._workers
            or memory + sum(each.memory for each in self._running.values()) > SHARED_BYTES
        ):
            self._collect()
        announce(task, job.source, job.target, self._report)
        if job.map_target:
            self._report.say(f"{job.map_target}: {LEGEND}")
        try:
            future = pool.submit(watch.watching(self._write, job, task, stamp, watch))
            self._running[future] = _Running(job, memory, watch)
        except BaseException:  # a signal, after the work may have begun
            watch.stopped = True
            raise
        return True

    def _write(self, job: Job, task: Task, stamp: str, watch: Watch) -> bool:
        """False if another rank wrote the film that they shared."""
        recorded = not job.named or job.map_target
        version = stamp, digest_of(job.source) if recorded else ""
        self.listing.make_folder(job.target.parent)
        with self._report.following(job.source, task.frames) as frame_done:
            enlarger = Enlarger(self._settings, frame_done, watch, self._engine_lock)
            with task.prepared(job.target, self.listing.key(job.is_video), enlarger) as ours:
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
                if not self.listing.may_write(target, job.entry, job.is_video):
                    target = self._make_way(job, target)
                key = self.listing.key(job.is_video)
                ledger.add(target.name, partial, job.source, version, key)
                publish(partial, target)

    def _make_way(self, job: Job, taken: Path) -> Path:
        """Another run's result is given way to. Anything else may be a user at work on the file."""
        if taken != job.target or not self.listing.ledger(taken.parent).record_of(taken.name):
            raise ValueError(f"{taken} has appeared or changed, and is left alone: run again")
        self.listing.rename(job)
        self._report.say(f"{job.source} -> {job.target}, as another run has taken {taken}")
        return job.target

    def _is_done(self, job: Job) -> bool:
        def is_current(target: Path) -> bool:
            ledger = self.listing.ledger(target.parent)
            record = ledger.record_of(target.name)
            if not record or record.settings != self.listing.key(job.is_video):
                return False
            return ledger.was_made_from(record, job.source) and is_unchanged(job.source, record)

        return not job.named and all(map(is_current, filter(None, [job.target, job.map_target])))

    def _collect(self) -> None:
        for future in wait(self._running, POLL_SECONDS, FIRST_COMPLETED).done:
            job = self._running.pop(future).job
            try:
                ours = future.result()
                self.written += ours
                self.skipped += not ours
            except Exception as error:
                self._fail(job.source, error)
            self._finished += 1
        self._pass_on_progress()

    def _pass_on_progress(self) -> None:
        self._show(self._finished)
        under_way = sum(each.watch.share for each in self._running.values())
        self._outer((self._finished + under_way) / self._total)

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
