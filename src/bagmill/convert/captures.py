"""The convert step: aligns each capture into episodes, decodes their pictures once, and measures them."""

import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from bagmill.convert import aligning, measuring
from bagmill.convert.encoding import ClipTask
from bagmill.convert.recipes import failure_key
from bagmill.convert.segments import ClipWork
from bagmill.convert.states import CaptureState, StoredResults
from bagmill.errors import CaptureError, explain, is_transient
from bagmill.ingest.joins import bags_of
from bagmill.media.picture import BadPictureError
from bagmill.progress import Progress
from bagmill.remote import cache
from bagmill.workers.contract import Task, Workers

_MOST_AT_ONCE = 1000  # each holds some kilobytes until it is done
_SHARE_FOR_SHRUNK = 0.1  # of the free disk; past it, exports decode their pictures again


@dataclass(frozen=True)
class Converted:
    """What the convert step did. With only the first two fields, it stands for a step that was not run."""

    results: StoredResults
    states: Mapping[str, CaptureState]  # by ID, of every capture that its robot takes
    converted: int = 0
    aligned: int = 0
    frames_encoded: int = 0
    failures: Mapping[str, str] = field(default_factory=dict)  # the reason, by robot and name
    try_again: bool = False

    def unconverted(self) -> dict[str, CaptureState]:
        """The captures that users see as failed or pending, by their partitions."""
        reported, partitions = map(self.results.as_reported, self.states.values()), self.results.index.partitions
        return {partitions[state.capture.id]: state for state in reported if state.status in ("failed", "pending")}


def convert_captures(
    before: Converted,
    workers: Workers,
    progress: Progress,
    *,
    retry: Collection[str],
    announce: Collection[str],
    just_hashed: Collection[str],
    on_done: Callable[[CaptureState], None],
) -> Converted:
    """Convert the pending captures, and the failed ones whose IDs are under `retry`.

    `on_done` hears of each as soon as it has converted or failed, and also of those under `announce`.
    """
    results, states = before.results, dict(before.states)
    index, project = results.index, results.index.project
    for calibration in project.calibrations.values():
        index.records.keep_files("calibrations", calibration.kept())
    for named in project.named_files.values():
        index.records.keep_files("files", named.everything())
    for plugin in project.plugins:
        index.records.keep_files("files", plugin.code.files())
    for state in (states[capture_id] for capture_id in retry if capture_id in states):
        if state.status == "failed" and state.key:
            index.store.derived.discard("failures", failure_key(state.key))
            states[state.capture.id] = results.state_of(state.capture)

    settled = [state for state in states.values() if state.status in ("ok", "failed") and state.capture.id in announce]
    converter = _Converter(results, workers, progress, just_hashed)
    converted, failures, try_again = 0, {}, False
    for finished in settled, converter.convert([state for state in states.values() if state.status == "pending"]):
        for state in finished:
            states[state.capture.id], reported = state.brief, results.as_reported(state)
            try_again |= state.status == "pending"
            if reported.status == "ok":
                converted += 1
            elif reported.status != "superseded":
                failures[index.partitions[state.capture.id]] = reported.reason or ""
            on_done(reported)
    index.dating.save()
    return Converted(results, states, converted, converter.aligned, converter.frames_encoded, failures, try_again)


class _Converter:
    """Runs the tasks. A capture that it yields as `pending` has failed for a reason that may pass."""

    def __init__(
        self, results: StoredResults, workers: Workers, progress: Progress, just_hashed: Collection[str]
    ) -> None:
        self._results, self._index, self._derived = results, results.index, results.index.store.derived
        self._workers, self._progress, self._just_hashed = workers, progress, just_hashed
        self._with_bad_pictures: list[CaptureState] = []
        self.aligned = self.frames_encoded = 0

    def convert(self, pending: list[CaptureState]) -> Iterator[CaptureState]:
        done = 0
        for batch in self._batches(pending):
            share = f" ({done / len(pending):.0%} done)" if len(batch) < len(pending) else ""
            yield from self._convert_batch(batch, share, decode=False)
            done += len(batch)
        # A picture with a sound header proved broken. Aligning with every picture decoded counts it as missing.
        again = [replace(state, conversion=None) for state in self._with_bad_pictures]
        yield from self._convert_batch(again, "", decode=True)

    def _batches(self, states: list[CaptureState]) -> Iterator[list[CaptureState]]:
        """A batch fits into the download cache, so that a capture that stays on a server is fetched only once."""
        batch: list[CaptureState] = []
        size, count, room = 0, 0, cache.room(self._index.store.scratch) // 2
        for capture in (state.capture for state in states):
            if not capture.archive and self._index.files(capture).download:
                size, count = size + capture.size, count + len(capture.files)
            batch.append(self._results.state_of(capture))
            if len(batch) == _MOST_AT_ONCE or size > room or count > cache.MOST_FILES // 2:
                yield batch
                batch, size, count = [], 0, 0
        yield batch

    def _convert_batch(self, states: list[CaptureState], share: str, *, decode: bool) -> Iterator[CaptureState]:
        """`share` tells the progress bars how far the whole run has come."""
        aligned, to_open = list[CaptureState](), list[CaptureState]()
        for state in states:
            # One that lacks only its measurements needs nothing from its capture.
            (aligned if state.conversion and not self._results.missing_clips(state) else to_open).append(state)
        with self._progress(f"Aligning{share}", len(to_open)) as advance:
            for state, error in self._workers.map((state, self._align_task(state, decode=decode)) for state in to_open):
                advance(1)
                if error:
                    yield self._failed(state, error)
                    continue
                self.aligned += state.conversion is None
                if (state := self._results.state_of(state.capture)).status == "pending":
                    aligned.append(state)
                else:
                    yield state
        yield from self._encode_and_measure(aligned, share, decode=decode)

    def _encode_and_measure(self, states: list[CaptureState], share: str, *, decode: bool) -> Iterator[CaptureState]:
        """Decode each clip once, for thumbnails and any video. A capture is measured as soon as its clips are done."""
        by_id = {state.capture.id: state for state in states}
        clips = {clip: state.capture.id for state in states for clip in self._clip_tasks(state)}
        without_clips = by_id.keys() - clips.values()
        title = "Encoding" if any(clip.encoders for clip in clips) else "Checking"
        with self._progress(title + share, sum(clip.steps for clip in clips) + len(without_clips)) as advance:
            work = ClipWork(clips, advance)
            for state in (state for state in states if state.capture.id in without_clips):
                work.backlog.add(state, measure_task(self._results, state))
            for tag, outcome in self._workers.map(work.backlog):
                if isinstance(tag, CaptureState):
                    advance(int(tag.capture.id in without_clips))
                    yield (
                        self._failed(tag, outcome, checks=self._results.checks_key(tag))
                        if outcome
                        else self._results.state_of(tag.capture)
                    )
                    continue
                for capture_id, error in work.receive(tag, outcome):
                    state = by_id[capture_id]
                    if not error:
                        work.backlog.add(state, measure_task(self._results, state))
                    elif isinstance(error, BadPictureError) and not decode:
                        self._with_bad_pictures.append(state)
                    else:
                        yield self._failed(state, error)
        self.frames_encoded += work.frames_encoded

    def _align_task(self, state: CaptureState, *, decode: bool) -> Task:
        assert state.recipe is not None
        return aligning.AlignTask(
            self._derived,
            state.capture,
            self._index.files(state.capture),
            state.recipe.profile,
            state.recipe.named,
            state.recipe.corrections,
            state.recipe.plugins,
            state.recipe.cuts,
            state.recipe.uncut_key(state.capture),
            key=None if state.conversion else state.key,
            verify=any(bag.id not in self._just_hashed for bag in bags_of(state.capture)),
            decode=decode,
        )

    def _clip_tasks(self, state: CaptureState) -> Iterator[ClipTask]:
        assert state.conversion is not None
        for piece, camera in self._results.missing_clips(state):
            clip, rate = piece.clips[camera.signal], state.conversion.schema.rate
            content = self._results.stored_piece(state, piece.number, state.conversion.schema)
            encoders = self._results.missing_videos(clip, camera, rate)
            wanted = encoders, self._results.videos.renditions(camera, rate), self._least_free
            yield ClipTask(self._derived, content, camera, clip, piece.facts.steps, rate, *wanted)

    @cached_property
    def _least_free(self) -> int:
        return int(shutil.disk_usage(self._derived.scratch).free * (1 - _SHARE_FOR_SHRUNK))

    def _failed(self, state: CaptureState, error: Exception, **holds_for: str) -> CaptureState:
        """A failure that would come again is stored, so that later runs do not repeat it."""
        if isinstance(error, BadPictureError):
            error = CaptureError(f"one of its pictures cannot be decoded: {error}. Copy it from the robot again.")
        state = replace(state, status="pending", reason=explain(error), conversion=None)
        if not is_transient(error):
            with suppress(OSError):
                with self._derived.making("failures", failure_key(state.key or "")) as draft:
                    draft.data.update(reason=state.reason, **holds_for)
                return self._results.state_of(state.capture)
        return state


def measure_task(results: StoredResults, state: CaptureState) -> measuring.MeasureTask:
    assert state.conversion is not None
    assert state.recipe is not None
    schema, derived = state.conversion.schema, results.index.store.derived
    pieces = [
        measuring.PieceToMeasure(results.stored_piece(state, piece.number, schema), piece.clips, piece.facts)
        if piece.usable
        else None
        for piece in state.pieces
    ]
    profile, rows = state.recipe.profile, results.rows(state)
    return measuring.MeasureTask(derived, state.key or "", schema, profile, pieces, state.unmeasured, rows)
