"""Reads everything that a profile asks of a set's episode. An array becomes a signal's track as a whole."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bagmill.errors import CaptureError
from bagmill.heartbeat import beat
from bagmill.model.meanings import Meaning
from bagmill.project.annotations import AnnotationMapping
from bagmill.project.episodes import Reported
from bagmill.project.mappings import CameraMapping, NumberMapping
from bagmill.project.named_files import NamedFiles
from bagmill.project.profile import Profile
from bagmill.readers.absent import checked_signal, may_be_absent
from bagmill.readers.datasets.contents import ArrayColumn, Contents, PictureColumn
from bagmill.readers.datasets.episode_arrays import EpisodeArrays
from bagmill.readers.datasets.episode_ref import ReaderInput
from bagmill.readers.datasets.pictures import CameraRows
from bagmill.readers.datasets.stated_meanings import stated_by_column
from bagmill.readers.datasets.topics import ArrayTopic
from bagmill.readers.fields import numbers_at
from bagmill.readers.functions import UserFunction
from bagmill.readers.names import same_topic
from bagmill.readers.numbers import SignalBuilder
from bagmill.readers.problems import Problems
from bagmill.readers.reading import Optics, Reading, reported_topics
from bagmill.readers.reports import ReportCollector, Reports
from bagmill.readers.signal import SampleTimes
from bagmill.readers.stepping import Stepping

TimedTopics = list[tuple[ArrayTopic, SampleTimes]]


def read_signals(files: ReaderInput, profile: Profile, named: NamedFiles, *, decode: bool) -> Reading:
    mappings, reported = dict(profile.mappings()), reported_topics(profile)
    wanted = {name: mapping.topics for name, mapping in mappings.items()}
    wanted |= {name: mapping.topic for name, mapping in reported.items()}
    signals, cameras, reports, joints = {}, {}, {}, set[str]()
    meanings: list[Meaning] = []
    with EpisodeArrays(files, profile.fps) as episode:
        dropped = _dropped_first(episode, profile)
        topics, problems = _topics_by_signal(episode, wanted, dropped), Problems(topic.name for topic in episode.topics)
        for name, mapping in mappings.items():
            with problems.about(name, wanted[name]):
                if isinstance(mapping, CameraMapping):
                    cameras[name] = CameraRows(name, mapping, decode=decode)
                    for topic, times in topics[name]:
                        cameras[name].add(topic, times)
                        meanings += (
                            one._replace(signal=name) for one in stated_by_column(episode.contents, topic).values()
                        )
                    signals[name] = checked_signal(name, mapping, cameras[name], problems)
                else:
                    builder, stated = _numbers(name, mapping, topics[name], named, episode.contents)
                    meanings += stated
                    signals[name] = checked_signal(name, mapping, builder, problems)
                    joints.update(builder.joints)
            if isinstance(mapping, CameraMapping) and mapping.camera_info:
                with problems.about(name, [mapping.camera_info]):
                    problems.check_topic([mapping.camera_info])
        for name, report in reported.items():
            with problems.about(name, wanted[name]):
                reports[name] = _reports(report, topics[name])
                problems.check_reported(name, report)
    problems.raise_if_any()
    if stepping := episode.stepping:
        rows = {topic: np.arange(stepping.rows[topic]) - count for topic, count in dropped.items()}
        read, plain = {same_topic(topic) for own in wanted.values() for topic in own}, episode.contents.plain_columns
        unread = {name: values for name, values in stepping.annotations.items() if plain.get(name) not in read}
        stepping = replace(stepping, picture_rows=stepping.picture_rows | rows, annotations=unread)
    cameras = {name: rows for name, rows in cameras.items() if not signals[name].is_default}
    checks = {name: rows.camera for name, rows in cameras.items()}
    return Reading(
        signals=signals,
        streams={name: rows.stream() for name, rows in cameras.items()},
        optics={name: Optics(size, check.geometry) for name, check in checks.items() if (size := check.recorded_size)},
        reports=reports,
        cameras=tuple(check.spec() for check in checks.values()),
        joints=frozenset(joints),
        metadata=episode.metadata,
        labels=episode.contents.labels,
        stepping=stepping,
        guesses=frozenset(_guesses(profile, episode.stepping)),
        meanings=tuple(meanings),
    )


def _dropped_first(episode: EpisodeArrays, profile: Profile) -> dict[str, int]:
    """For each video whose extra frames the profile settles, how many come before the first row."""
    cameras = (camera for _, camera in profile.mappings() if isinstance(camera, CameraMapping))
    ends = {same_topic(topic): camera.extra_frames for camera in cameras for topic in camera.topic}
    return {
        topic.name: topic.column.extra if ends[topic.name] == "first" else 0
        for topic in episode.topics
        if ends.get(topic.name) and isinstance(topic.column, PictureColumn) and topic.column.extra
    }


def _topics_by_signal(
    episode: EpisodeArrays, wanted: dict[str, tuple[str, ...]], dropped: dict[str, int]
) -> dict[str, TimedTopics]:
    """The topics with rows that each signal reads. Signals that read one topic share its arrays of times."""
    timed, first = {name: TimedTopics() for name in wanted}, 0
    for topic in episode.topics:
        signals = [name for name, topics in wanted.items() if topic.name in map(same_topic, topics)]
        if signals and (count := len(topic.log_ns)):
            if topic.problem and topic.name not in dropped:
                raise CaptureError(f"{topic.name} {topic.problem}")
            times = SampleTimes(np.arange(first, first + count), topic.log_ns, topic.stamp_ns)
            if early := dropped.get(topic.name):
                times = SampleTimes(times[0], *(clock - (clock[early] - clock[0]) for clock in times[1:]))
            first += count
            for name in signals:
                timed[name].append((topic, times))
    return timed


def _numbers(
    name: str, mapping: NumberMapping, topics: TimedTopics, named: NamedFiles, contents: Contents
) -> tuple[SignalBuilder, list[Meaning]]:
    if mapping.tf:
        raise CaptureError("it holds arrays, not transforms. Map the pose's array, or compute the pose with `urdf`.")
    builder, meanings = SignalBuilder(name, mapping), list[Meaning]()
    function = UserFunction.loaded(mapping.function, named.contents) if mapping.function else None
    for topic, times in topics:
        if topic.numbers is not None and not function and not mapping.field.startswith("header"):
            stated = stated_by_column(contents, topic)
            for key, column in _add_whole(builder, topic, times).items():
                if column in stated:
                    meanings.append(stated[column]._replace(signal=name, name=builder.name_of(key)))
            continue
        for row, row_times in enumerate(np.column_stack(times).tolist()):
            beat()
            numbers = function(topic.row(row)) if function else numbers_at(topic.row(row), mapping.field)
            if route := builder.route(topic.name, numbers, topic.type):
                route.rows.add(row_times, numbers.values[route.positions])
    return builder, meanings


def _add_whole(builder: SignalBuilder, topic: ArrayTopic, times: SampleTimes) -> dict[str, int]:
    """Gives each value's column. All rows have one shape, so the field is looked up once, in a row of the columns."""
    assert topic.numbers is not None
    row = topic.row(0)
    vars(row)["data"] = np.arange(topic.numbers.shape[1])
    selected = numbers_at(row, builder.mapping.field)
    positions = selected.values.astype(int)
    if not len(positions) and not may_be_absent(builder.name, builder.mapping):
        raise CaptureError(
            f"it has {topic.numbers.shape[1]} values, and {builder.mapping.field} takes none of them. Correct `field`."
        )
    first_row = selected._replace(values=topic.numbers[0, positions])
    if not (route := builder.route(topic.name, first_row, topic.type, len(topic.numbers))):
        return {}
    route.rows.set_whole(times, topic.numbers.take(positions[route.positions], axis=1))
    return dict(zip(route.keys, positions[route.positions].tolist(), strict=True))


def _reports(mapping: Reported | AnnotationMapping, topics: TimedTopics) -> Reports:
    collector = ReportCollector(mapping)
    for topic, times in topics:
        # A label or a flag seldom changes, so the field is looked up once for each run of equal rows.
        starts = np.arange(count := len(topic.log_ns))
        if isinstance(topic.column, ArrayColumn) and not mapping.field.startswith("header"):
            rows = topic.column.values.reshape(count, -1)
            starts = starts[np.append(True, (rows[1:] != rows[:-1]).any(axis=1))]
        indexes = np.repeat(
            [collector.index_of(topic.row(row)) for row in starts.tolist()], np.diff(starts, append=count)
        )
        if (has_value := indexes >= 0).any():
            collector.rows(topic.name).add_many(
                SampleTimes(*(column[has_value] for column in times)), indexes[has_value]
            )
    return collector.reports()


def _guesses(profile: Profile, stepping: Stepping | None) -> Iterator[str]:
    """A flag for each camera whose order of colours neither the file nor the profile states."""
    topics = [same_topic(topic) for camera in profile.cameras.values() if not camera.channels for topic in camera.topic]
    assumed = stepping.assumed_channels if stepping else {}
    return (f"assumed_{assumed[topic]}" for topic in topics if topic in assumed)
