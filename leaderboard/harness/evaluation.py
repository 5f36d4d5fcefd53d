"""`evaluate`: a policy and settings in, refereed results out."""

import hashlib
import importlib.metadata
import importlib.util
import logging
import os
import platform
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from leaderboard.harness import policies
from leaderboard.harness.executors import Executor, JobRunner, OneByOne, SideBySide
from leaderboard.harness.jobs import Job, PolicyInfo, WorkerConfig, plan_jobs
from leaderboard.harness.logs import logging_to
from leaderboard.harness.machine import hardware
from leaderboard.harness.progress import LOG_NAME, RunProgress
from leaderboard.harness.resume import (
    as_it_began,
    needs_a_check,
    require_same_run,
    require_same_sources,
    widened,
)
from leaderboard.harness.scripts import policy_flags, policy_pickle
from leaderboard.harness.selection import Selection, select, under_its_suite
from leaderboard.harness.settings import (
    MAX_PROCESSES,
    check_whole_number,
    completed,
    find_track,
)
from leaderboard.harness.sources import source_digests
from leaderboard.harness.worker import Worker
from leaderboard.results.formats.csv_reader import MAX_ROWS
from leaderboard.results.formats.record_file import record_path
from leaderboard.results.formats.store import Store
from leaderboard.results.metrics import METRICS
from leaderboard.results.record import RESUMED, Header, Results, Row, Settings
from leaderboard.results.run_command import script_of
from leaderboard.results.verdict_file import with_later_verdicts
from llvm_env import toolchain
from llvm_env.errors import InputError
from llvm_env.program import Program
from llvm_env.protocol import Policy
from llvm_env.system.cores import available_cores
from llvm_env.system.extras import install_command
from llvm_env.track import Track
from llvm_env.wording import counted

_ASKED_AT_A_TIME = 200
_Rows = dict[tuple[str, int], Row]

_log = logging.getLogger(__name__)


def evaluate(
    policy: Policy | str | None = None,
    settings: Settings = Settings(),  # noqa: B008 (it is frozen)
    results: str | os.PathLike[str] | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    jobs: int | None = None,
    executor: str = "local",
    ray_address: str | None = None,
    logfile: str | os.PathLike[str] | None = None,
    progress: bool = True,
    command: Sequence[str] = (),
) -> Results:
    """Runs a policy `settings.n` times on each program, and has the referee score it.

    A policy's failure is in its row's `error`. Bad input raises InputError before any job is run.

    Args:
        policy: A callable, or a name as `--policy` takes it, or None for `settings.policy`.
        settings: All that decides the result.
        results: The CSV in which each row is stored as soon as it is done. None stores nothing.
        resume: Run only what `results` lacks.
        overwrite: Replace `results` if it exists.
        jobs: How many jobs run at once.
        executor: "local" or "ray".
        ray_address: A Ray cluster's HOST:PORT. Without it, one is started here.
        logfile: The file that progress, tracebacks and CompilerGym's log are added to.
        progress: Whether to show how far the run is.
        command: The command line, for the record.
    """
    function, asked = _named(policy, settings)
    _check_execution(jobs, executor, ray_address)
    if resume and results is None:
        raise InputError("There is nothing to resume without a results path.")
    # A cluster's machines are not this one, and one core fits on any of them.
    nproc = 1 if executor == "ray" else max(available_cores() // (jobs or 1), 1)
    settings = completed(under_its_suite(asked), nproc)
    toolchain.require_supported_platform()
    track = find_track(settings.track, settings.target, settings.cpu)
    log = os.path.abspath(os.path.expanduser(logfile)) if logfile else None

    with ExitStack() as opened:
        store = None
        if results is not None:
            path = Path(os.path.expanduser(results))
            if log and Path(log).resolve() in (path.resolve(), record_path(path).resolve()):
                raise InputError(f"The log cannot go to {logfile}, which holds the results.")
            store = opened.enter_context(Store(path, resume=resume, overwrite=overwrite))
        earlier = store.earlier if store else None
        if earlier:
            settings = as_it_began(settings, asked, earlier.header)

        # Only another process can be stopped whatever it does, or run beside this one.
        in_process = executor == "local" and (jobs or 1) == 1 and settings.timeout is None
        config = WorkerConfig(settings, function, log)
        if function and not in_process:
            with policy_flags.applied(settings, is_imported=False):
                config = replace(config, policy=policy_pickle.pack(function))
        runner = opened.enter_context(closing(_runner(config)))
        info = runner.describe()
        config, settings = replace(config, sources=info.sources), info.settings
        sources = policies.sources_of(policies.name_of(function)) if function else info.sources

        selection = select(settings, track)
        runner.check_programs([program.uri for program in selection.programs])
        header = _header(info, track, selection, command)
        if script := script_of(header):
            # A script may only import its policy, and is still a part of the entry.
            sources = source_digests([], Path(script)) | sources
        if earlier:
            require_same_run(earlier, header, selection.programs, info)
            require_same_sources(earlier.header, sources)
            header = widened(earlier.header, header)
        header = replace(header, digests=header.digests | sources)
        if info.recognises_programs and not (
            earlier and earlier.header.programs == header.programs
        ):
            header = _with_training(header, runner, selection.programs)
        rows = {(row.benchmark, row.repetition): row for row in (earlier.rows if earlier else ())}
        if len(header.programs) * (n := header.settings.n) > MAX_ROWS:
            raise InputError(f"--n={n} asks for more than the limit of {MAX_ROWS:,} rows.")
        planned = plan_jobs(selection.programs, settings)
        work = _work_left(planned, rows, header)

        if work:
            workers = _executor(runner, config, info, len(work), jobs, executor, ray_address)
            opened.enter_context(closing(workers)).start()
        opened.enter_context(logging_to(log, LOG_NAME))
        if store and (backup := store.begin(header)):
            _log.warning("%s did not match its record. It is saved as %s.", results, backup)
        if store and earlier and header != earlier.header:
            store.replace_header(header)
        if progress:
            print(_announcement(settings, selection, len(rows), work), file=sys.stderr)
        if work:
            metric = METRICS[settings.metric or header.metric]
            with RunProgress(work, len(planned), settings.search_time, progress, metric) as shown:
                rows |= _run_jobs(workers, work, store, shown, _changes_since(header, settings))
    place = {uri: index for index, uri in enumerate(header.programs)}
    keys = sorted(rows, key=lambda key: (key[1], place.get(key[0], len(place))))
    found = Results(header, tuple(rows[key] for key in keys))
    return with_later_verdicts(found, path) if earlier else found


def check_settings(settings: Settings) -> None:
    """Raises InputError for what `evaluate` would refuse before it opens a dataset."""
    settings = completed(under_its_suite(_named(None, settings)[1]), 1)
    with closing(Worker(WorkerConfig(settings))) as worker:
        worker.describe()


def _runner(config: WorkerConfig) -> JobRunner:
    """A callable that is not pickled is called on this thread, so that its state is real."""
    if not callable(config.policy):
        return Worker(config)
    from leaderboard.harness.runner import Runner

    return Runner(config)


def _work_left(planned: Sequence[Job], rows: _Rows, header: Header) -> list[Job]:
    """Returns the jobs whose stored rows need only a check, and then those that have no row."""
    n = header.settings.n
    missing = [job for job in planned if job.key not in rows]
    if (unasked := len(header.programs) * n - len(rows) - len(missing)) > 0:
        programs, lacking = counted(len(header.programs), "program"), counted(unasked, "row")
        _log.warning(
            "The stored run has --n=%d and %s, so it will still lack %s.", n, programs, lacking
        )
    stored = (job for job in planned if job.key in rows and header.settings.validate)
    unchecked = (job for job in stored if needs_a_check(rows[job.key], job.program))
    return [*(replace(job, unchecked=rows[job.key]) for job in unchecked), *missing]


def _run_jobs(
    workers: Executor,
    work: Sequence[Job],
    store: Store | None,
    shown: RunProgress,
    notes: Sequence[str],
) -> _Rows:
    """Stores each row as it comes, with the `notes` if it is a new one."""
    rows = {}
    for job, outcome in workers.run(work):
        if outcome is None:
            shown.started(job)
            continue
        if row := outcome.row:
            if not outcome.only_checked:
                row = replace(row, notes=(*row.notes, *notes))
            if store:
                (store.replace_row if job.unchecked else store.add)(row)
            rows[job.key] = row
        shown.finished(job, outcome)
    return rows


def _changes_since(header: Header, settings: Settings) -> list[str]:
    """Notes for the rows of a resumed run, where the header no longer describes them."""
    notes = []
    if settings.nproc != header.settings.nproc:
        notes.append(f"{RESUMED} with --nproc={settings.nproc}")
    cpu = hardware()["cpu"]
    if cpu != header.hardware.get("cpu", cpu):
        notes.append(f"{RESUMED} on {cpu}")
    return notes


def _with_training(header: Header, runner: JobRunner, programs: Sequence[Program]) -> Header:
    """Asks about some programs at a time, since a worker is sent their bitcode."""
    answers: list[bool | None] = []
    for first in range(0, len(programs), _ASKED_AT_A_TIME):
        answers += runner.trained_on(programs[first : first + _ASKED_AT_A_TIME])
    seen = tuple(program.uri for program, answer in zip(programs, answers, strict=True) if answer)
    on_any = None if None in answers and not seen else bool(seen)
    return replace(header, trained_on=seen, trained_on_test_set=on_any)


def _named(policy: Policy | str | None, settings: Settings) -> tuple[Policy | None, Settings]:
    if not isinstance(settings, Settings):
        raise InputError(f"The settings are a leaderboard.Settings, not {type(settings).__name__}.")
    if policy is None or isinstance(policy, str):
        name = settings.policy if policy is None else policy
        policies.check_policy_name(name)
        return None, replace(settings, policy=name)
    name = settings.policy or policies.name_of(policy)
    if name in policies.BUILT_INS:
        raise InputError(f"settings.policy is the built-in {name}, and a callable is given too.")
    return policies.checked_callable(policy, name), replace(settings, policy=name)


def _check_execution(jobs: int | None, executor: str, ray_address: str | None) -> None:
    if jobs is not None:
        check_whole_number("jobs", jobs, 1, MAX_PROCESSES if executor == "local" else MAX_ROWS)
    if executor not in ("local", "ray"):
        raise InputError(f"Unknown executor {executor!r}. The executors are local and ray.")
    if ray_address and executor != "ray":
        raise InputError("--ray_address needs --executor=ray.")
    if executor == "ray" and not importlib.util.find_spec("ray"):
        raise InputError(f"--executor=ray needs Ray. Install it with: {install_command('ray')}")


def _executor(
    runner: JobRunner,
    config: WorkerConfig,
    info: PolicyInfo,
    work: int,
    jobs: int | None,
    kind: str,
    ray_address: str | None,
) -> Executor:
    if kind == "local":
        count = min(jobs or 1, work)
        return OneByOne(runner) if count == 1 else SideBySide(runner, config, count)
    from leaderboard.harness.ray.executor import RayWorkers

    runner.close()
    return RayWorkers(
        replace(config, settings=info.settings), info.files, min(jobs or work, work), ray_address
    )


def _header(info: PolicyInfo, track: Track, selection: Selection, command: Sequence[str]) -> Header:
    settings, files = info.settings, dict(info.files)
    if (file := policies.policy_file(settings.policy)) and file.is_file():
        files["policy"] = [file]
    try:
        release = importlib.metadata.version("passboard")
    except importlib.metadata.PackageNotFoundError:
        release = "not installed"
    return Header(
        settings=settings,
        track=track.name,
        unit=track.unit,
        metric=selection.metric,
        programs=tuple(program.uri for program in selection.programs),
        dataset_size=selection.dataset_size,
        dataset_folder=selection.dataset_folder,
        suite=selection.suite,
        command=tuple(command),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        versions={
            "passboard": release,
            **track.toolchain.versions(),
            "python": platform.python_version(),
        },
        hardware=hardware(),
        trained_on_test_set=info.trained_on,
        digests={name: _digest(paths) for name, paths in files.items()},
        policy_revision=info.revision,
        policy_summary=info.summary,
        declarations=info.declarations,
        is_deterministic=info.is_deterministic,
    )


def _digest(paths: Sequence[Path]) -> str:
    """Hashes the files' bytes, one after another."""
    digest = hashlib.sha256()
    for path in paths:
        try:
            with open(path, "rb") as file:
                hashlib.file_digest(file, lambda: digest)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return digest.hexdigest()


def _announcement(
    settings: Settings, selection: Selection, stored: int, work: Sequence[Job]
) -> str:
    unchecked = sum(job.unchecked is not None for job in work)
    text = (
        f"Running {settings.policy} on {settings.suite or settings.test_dataset}: "
        f"{counted(len(selection.programs), 'program')}, "
        f"{counted(settings.n, 'repetition')}, {settings.backend} back end"
    )
    if settings.guard is False:
        text += ", no guard"
    if stored:
        text += f"; {counted(stored, 'row')} already stored"
    return f"{text}, {unchecked:,} still to be checked." if unchecked else f"{text}."
