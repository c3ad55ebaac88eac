"""What a capture holds, topic by topic."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from bagmill.errors import CaptureError
from bagmill.media.picture import BadPictureError
from bagmill.media.statistics import PictureInfo
from bagmill.model.credentials import WITHHELD, without_credentials
from bagmill.model.episode import Array
from bagmill.model.units import SECOND
from bagmill.overview.samples import TopicSamples
from bagmill.overview.survey import Survey
from bagmill.overview.topic_info import FieldInfo, TopicInfo, describe_times
from bagmill.project.layout import Layout
from bagmill.readers.datasets.contents import PictureColumn
from bagmill.readers.datasets.episode_arrays import EpisodeArrays
from bagmill.readers.datasets.episode_ref import ReaderInput, described, holds_arrays
from bagmill.readers.datasets.pictures import picture_of
from bagmill.readers.datasets.simulator import simulator_of
from bagmill.readers.datasets.topics import ArrayTopic
from bagmill.readers.datasets.tree_listing import layout_of
from bagmill.readers.messages.collectors.picture_probe import picture_info
from bagmill.readers.messages.recording import Recording
from bagmill.readers.names import same_topic
from bagmill.readers.stepping import Stepping

_ROWS, _WIDEST_ROBOT = 5000, 64
_EXAMINE_EVERY = 50  # rows


@dataclass
class Overview:
    start_ns: int | None
    duration_s: float
    topics: list[TopicInfo]
    metadata: dict[str, str]
    damage: list[str] = field(default_factory=list)
    stepping: Stepping | None = None
    samples: dict[str, TopicSamples] = field(default_factory=dict, repr=False)  # by topic
    arrays: dict[str, tuple[Array, Array]] = field(default_factory=dict, repr=False)  # the narrow ones' first rows
    layout: Layout | None = field(default=None, repr=False)
    is_simulated: bool = field(default=False, repr=False)

    @property
    def holds_arrays(self) -> bool:
        return any(info.is_array for info in self.topics)

    def values(self, topic: str, path: str, names: list[str], size: int) -> tuple[Array, Array] | None:
        """Some seconds and rows of a field, if this capture has it."""
        if array := self.arrays.get(topic):
            return array if array[1].shape[1] == size else None
        return samples.values(path, names, size) if (samples := self.samples.get(topic)) and samples.kept else None


def take_overview(files: ReaderInput, definitions: Mapping[str, str] | None = None, *, glance: int = 0) -> Overview:
    """Describe a capture's topics. With `glance`, a bag is read only for so many bytes, but at least ten seconds."""
    if holds_arrays(files):
        return _of_arrays(files)
    survey = Survey(is_glance=bool(glance))
    with Recording(files, definitions) as recording:
        for batch in recording.batches(lambda _: True):
            survey.add(batch)
            if glance and survey.size > glance and survey.elapsed_ns > 10 * SECOND:
                break
    topics = {channel.topic: TopicInfo(same_topic(channel.topic), channel.type) for channel in recording.channels}
    found, ends = survey.finish()
    overview = _overview((topics | found).values(), ends, recording.metadata)
    return replace(overview, damage=recording.damage, samples=survey.samples)


def _of_arrays(files: ReaderInput) -> Overview:
    with EpisodeArrays(files) as episode:
        topics = {topic.name: _array_info(topic) for topic in episode.topics}
    ends = [int(end(topic.log_ns)) for topic in episode.topics if len(topic.log_ns) for end in (np.min, np.max)]
    arrays = {
        topic.name: ((topic.log_ns[:_ROWS] - min(ends)) / SECOND, topic.numbers[:_ROWS].astype(float))
        for topic in episode.topics
        if topic.numbers is not None and topic.numbers.size and topic.numbers.shape[1] <= _WIDEST_ROBOT
    }
    overview, layout = _overview(topics.values(), ends, episode.metadata), layout_of(described(files))
    is_simulated = "/states" in topics or bool(layout and layout.flip != "none" and simulator_of(files))
    return replace(overview, stepping=episode.stepping, arrays=arrays, layout=layout, is_simulated=is_simulated)


def _overview(topics: Iterable[TopicInfo], ends_ns: list[int], metadata: dict[str, str]) -> Overview:
    """`ends_ns` are the first and the last log time of each topic."""
    shown, credentials = without_credentials(metadata)
    return Overview(
        min(ends_ns, default=None),
        (max(ends_ns) - min(ends_ns)) / SECOND if ends_ns else 0,
        sorted(topics, key=lambda info: info.topic),
        shown | dict.fromkeys(credentials, WITHHELD),
    )


def _array_info(topic: ArrayTopic) -> TopicInfo:
    info = TopicInfo(topic.name, topic.type, len(topic.log_ns))
    if not info.count:
        return info
    info.problem = topic.problem
    if isinstance(topic.column, PictureColumn):
        try:
            info.picture = _first_picture(topic, topic.column)
        except CaptureError as error:
            info.problem = info.problem or str(error)
    elif topic.numbers is not None and topic.numbers.size:
        is_known = np.isfinite(topic.numbers[::_EXAMINE_EVERY]).any(axis=0).ravel()
        names = list(compress(topic.names or (), is_known))
        info.fields["data"] = FieldInfo(len(names) if topic.names else len(is_known), names)
    describe_times(info, topic.log_ns, topic.stamp_ns)
    return info


def _first_picture(topic: ArrayTopic, column: PictureColumn) -> PictureInfo:
    for row in range(column.count):
        with suppress(BadPictureError):
            return picture_info(picture_of(column, row, topic.content(row)), column.encoding, topic.name)
    raise CaptureError("its pictures are broken.")
