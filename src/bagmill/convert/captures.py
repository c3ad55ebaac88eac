"""The second stage: captures become episodes, their pictures are decoded once, and they are measured."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from bagmill.catalog.rows import capture_row
from bagmill.catalog.tables import Row
from bagmill.catalog.update import catalogued_captures
from bagmill.convert import aligning, measuring
from bagmill.convert.encoding import ClipTask
from bagmill.convert.recipes import failure_key
from bagmill.convert.segments import ClipWork
from bagmill.errors import CaptureError
from bagmill.ingest.capture_index import CaptureIndex, CaptureState
from bagmill.media.picture import BadPictureError
from bagmill.publish.refusals import forget_refusals
from bagmill.remote import cache
from bagmill.report import explain, is_passing
from bagmill.run import Run
from bagmill.store.derived import Derived
from bagmill.workers.contract import Task

_MOST_AT_ONCE = 1000  # each holds some kilobytes until it is done


def convert_captures(run: Run, only: Collection[str] | None = None) -> Iterator[CaptureState]:
    """Convert what is out of date, or retry `only` these. Yields each capture whose result changed, as it is done."""
    _ = run.sources
    index, before = run.index, catalogued_captures(run.store)
    states = [state for state in index.states.values() if only is None or state.capture.id in only]
    for calibration in run.project.calibrations.values():
        index.records.keep_files("calibrations", calibration.kept())
    for named in run.project.named_files.values():
        index.records.keep_files("files", named.everything())
    if run.options.retry:
        forget_refusals(run.store.derived)
    retry, pending = run.options.retry or only is not None, []
    for state in states:
        if retry and state.status == "failed" and state.key:
            run.store.derived.discard("failures", failure_key(state.key))
            state = index.states[state.capture.id] = index.look_at(state.capture)
        row, old = capture_row(index, state), before.get(state.capture.id, dict[str, Any]())
        if state.status == "pending":
            pending.append(state)
        elif state.status != "superseded" and (only is not None or _differ(row, old)):
            # Nothing to make, but it is news: settings went back to a stored result, or a killed run did the work.
            yield _note(run, state)

    suspects, done = list[CaptureState](), 0
    for batch in _batches(run, pending):
        share = f" ({done / len(pending):.0%} done)" if len(batch) < len(pending) else ""
        yield from _convert(run, batch, suspects, share, decode=False)
        done += len(batch)
    # A picture with a sound header proved broken. Read again, trying every picture, so that it counts as missing.
    yield from _convert(run, [replace(state, conversion=None) for state in suspects], [], "", decode=True)
    index.dating.save()
    run.stages_done.add("convert")


def _batches(run: Run, states: list[CaptureState]) -> Iterator[list[CaptureState]]:
    """Captures that stay on a server are aligned and encoded while the run's cache holds them."""
    batch: list[CaptureState] = []
    size, count, room = 0, 0, cache.room(run.store.scratch) // 2
    for state in states:
        if not state.capture.archive and run.index.files(state.capture).download:
            size, count = size + state.capture.size, count + len(state.capture.files)
        batch.append(run.index.look_at(state.capture))
        if len(batch) == _MOST_AT_ONCE or size > room or count > cache.MOST_FILES // 2:
            yield batch
            batch, size, count = [], 0, 0
    yield batch


def _differ(row: Row, old: Mapping[str, Any]) -> bool:
    return any(row.get(name) != old.get(name) for name in ("key", "status", "calibration_id"))


def _convert(
    run: Run, states: list[CaptureState], suspects: list[CaptureState], share: str, *, decode: bool
) -> Iterator[CaptureState]:
    """`share` tells the progress bars how far the whole run has come."""
    # One that lacks only its measurements needs nothing from its capture.
    aligned = [state for state in states if state.conversion and not run.index.missing_clips(state)]
    ready = {state.capture.id for state in aligned}
    states = [state for state in states if state.capture.id not in ready]
    with run.progress(f"Aligning{share}", len(states)) as advance:
        for state, error in run.workers.map((state, _aligning(run, state, decode=decode)) for state in states):
            advance(1)
            if error:
                yield _fail(run, state, error)
                continue
            run.report.aligned += state.conversion is None
            if (state := run.index.look_at(state.capture)).status != "pending":
                yield _note(run, state)
            else:
                aligned.append(state)
    yield from _encode_and_measure(run, aligned, None if decode else suspects, share)


def measuring_task(index: CaptureIndex, state: CaptureState) -> measuring.MeasureTask:
    assert state.conversion is not None
    assert state.recipe is not None
    pieces = [
        measuring.PieceToMeasure(index.content(state, each), each.clips, each.facts["sources"]) if each.usable else None
        for each in state.pieces
    ]
    key = measuring.measurements_key(state.key or "")
    return measuring.MeasureTask(index.store.derived, key, state.conversion.schema, state.recipe.profile, pieces)


def _aligning(run: Run, state: CaptureState, *, decode: bool) -> Task:
    assert state.recipe is not None
    return aligning.AlignTask(
        run.store.derived,
        state.capture,
        run.index.files(state.capture),
        state.recipe.profile,
        state.recipe.named,
        state.recipe.corrections,
        key=None if state.conversion else state.key,
        check=state.capture.id not in run.just_hashed,
        decode=decode,
    )


def _encode_and_measure(
    run: Run, states: list[CaptureState], suspects: list[CaptureState] | None, share: str
) -> Iterator[CaptureState]:
    """Yields each as it is done, so that it is reported while the workers go on."""
    index, by_id = run.index, {state.capture.id: state for state in states}
    clips = {clip: state.capture.id for state in states for clip in _clip_tasks(index, state)}
    without_clips = by_id.keys() - clips.values()
    title = "Encoding" if any(each.encoders for each in clips) else "Checking"
    with run.progress(title + share, sum(each.steps for each in clips) + len(without_clips)) as advance:
        work = ClipWork(clips, advance, run.report)
        for state in (state for state in states if state.capture.id in without_clips):
            work.backlog.add(state, measuring_task(index, state))
        for tag, outcome in run.workers.map(work.backlog):
            if isinstance(tag, CaptureState):
                advance(int(tag.capture.id in without_clips))
                yield _fail(run, tag, outcome) if outcome else _note(run, index.look_at(tag.capture))
                continue
            for capture_id, error in work.receive(tag, outcome):
                state = by_id[capture_id]
                if not error:
                    work.backlog.add(state, measuring_task(index, state))
                elif isinstance(error, BadPictureError) and suspects is not None:
                    suspects.append(state)
                else:
                    yield _fail(run, state, error)


def _clip_tasks(index: CaptureIndex, state: CaptureState) -> Iterator[ClipTask]:
    assert state.conversion is not None
    for piece, camera in index.missing_clips(state):
        clip, content, rate = piece.clips[camera.signal], index.content(state, piece), state.conversion.schema.rate
        encoders = index.missing_videos(clip, camera)
        yield ClipTask(index.store.derived, content, camera, clip, piece.facts["steps"], rate, encoders)


def _fail(run: Run, state: CaptureState, error: Exception) -> CaptureState:
    if isinstance(error, BadPictureError):
        error = CaptureError(f"one of its pictures cannot be decoded: {error}. Copy it from the robot again.")
    state = replace(state, status="pending", reason=explain(error), conversion=None)
    if not is_passing(error) and _remember(run.store.derived, state):
        return _note(run, replace(state, status="failed"))
    run.report.try_again = True
    return _note(run, state)


def _remember(derived: Derived, state: CaptureState) -> bool:
    try:
        with derived.making("failures", failure_key(state.key or "")) as draft:
            draft.data["reason"] = state.reason
    except OSError:
        return False
    return True


def _note(run: Run, state: CaptureState) -> CaptureState:
    run.index.states[state.capture.id] = state.brief
    row = capture_row(run.index, state)
    if row["status"] == "ok":
        run.report.converted += 1
        return state
    run.report.failures.setdefault(run.index.partitions[state.capture.id], row["reason"])
    return replace(state, status="failed", reason=row["reason"])
