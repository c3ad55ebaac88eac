"""The LeRobot writer: shards of steps and of episode rows, the videos, and the metadata."""

from collections.abc import Iterator
from dataclasses import astuple, replace
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np

from bagmill.converters import code_version
from bagmill.formats.clashes import with_clashing_annotations
from bagmill.formats.contract import ExportContext, Files, Folders, Job, file_bytes, folder_of
from bagmill.formats.lerobot import metadata, names, openpi, videos
from bagmill.formats.lerobot.annotations import episode_tasks, task_jobs
from bagmill.formats.lerobot.options import LerobotOptions
from bagmill.formats.lerobot.shards import DATA_FILE, EPISODES_FILE, Places, Shard, write_data, write_episodes
from bagmill.formats.lerobot.summaries import summary_jobs
from bagmill.formats.selection import Member, Selection
from bagmill.formats.steps import bytes_a_step, float_dtype
from bagmill.model.episode import CameraSpec, EpisodeSchema
from bagmill.store.derived import Derived
from bagmill.store.keys import key_in_family, key_of

_CONVERTERS = ("video", "lerobot")
SHARD_STEPS, SHARD_EPISODES = 100_000, 250
_TOLERANCE_S = 1e-4


def episode_jobs(selection: Selection, derived: Derived) -> list[Job]:
    # Videos at the profile's size are made with the episodes.
    return videos.resizing_jobs(_held(selection)) + task_jobs(selection)


def _held(selection: Selection) -> Selection:
    selection = videos.with_chosen_encoder(selection.as_stored_by("lerobot"))
    if selection.schema.is_stepped and selection.options_of(LerobotOptions).dtypes == "source":
        return selection
    return replace(selection, schema=_with_float_inputs(selection.schema))


def _with_float_inputs(schema: EpisodeSchema) -> EpisodeSchema:
    """lerobot normalises an input in its own dtype, which fails for booleans and truncates for integers."""
    features = tuple(
        feature
        if feature.group == "signals" or feature.dtype in ("float32", "float64")
        else replace(feature, dtype=float_dtype(feature, schema))
        for feature in schema.features
    )
    return replace(schema, features=features)


def _is_v21(selection: Selection) -> bool:
    return selection.options_of(LerobotOptions).version == "v2.1"


def refusals(selection: Selection) -> Iterator[tuple[Member, str]]:
    selection = selection.as_stored_by("lerobot")
    videos.check_sizes(selection)
    openpi.check_relative(selection)
    yield from with_clashing_annotations(selection, "LeRobot", names.is_own_key)
    # lerobot finds a frame by a float32 timestamp, which grows too coarse in a long episode.
    times = np.arange(max(member.steps for member in selection.members)) / float(selection.schema.rate)
    # v2.1 checks the distance between neighbouring timestamps, which can be off by twice as much.
    [too_coarse] = np.nonzero(np.spacing(times.astype(np.float32)) / (1 if _is_v21(selection) else 2) > _TOLERANCE_S)
    if (_is_v21(selection) or any(not camera.is_depth for camera in selection.schema.cameras)) and len(too_coarse):
        limit = f"lerobot cannot find video frames past {times[too_coarse[0]]:.0f} s"
        for member in (member for member in selection.members if member.steps > too_coarse[0]):
            yield (
                member,
                f"it lasts {member.row['duration_s']:.0f} s, but {limit}. Split it with the profile's `episodes`.",
            )


def estimate_bytes(selection: Selection, context: ExportContext) -> int:
    return sum(_missing_bytes(side, context) for side in _held(selection).sides())


def _missing_bytes(selection: Selection, context: ExportContext) -> int:
    tasks = episode_tasks(selection, [context.derived.get(job.kind, job.key) for job in task_jobs(selection)])
    missing = [
        shard for shard in _shards(selection, tasks) if not context.derived.has("lerobot-data", _data_key(shard))
    ]
    clips = [
        member.clips[camera.signal] for shard in missing for member in shard.members for camera in shard.depth_cameras
    ]
    pictures = sum(file_bytes(clip, context) for clip in clips) + videos.missing_bytes(selection, context)
    return pictures + sum(member.steps for shard in missing for member in shard.members) * bytes_a_step(
        selection.schema
    )


def export(selection: Selection, context: ExportContext) -> Folders:
    """lerobot, openpi and GR00T train on all that a set holds, so each side is a set of its own."""
    selection = _held(selection)
    films = videos.films_of(selection, context)
    folders: Folders = {}
    for side in selection.sides():
        folders[folder_of("lerobot", side)] = _export_folder(side, films, context, next(iter(folders.values()), None))
    if len(folders) > 1:
        # A policy is evaluated with the normalisation that it was trained with.
        training, held_out = folders.values()
        paths = (names.META + name for name in (names.STATISTICS, names.NORM_STATS))
        held_out |= {path: training[path] for path in paths if path in training}
    return folders


def _export_folder(
    selection: Selection, films: dict[CameraSpec, videos.Film], context: ExportContext, training: Files | None
) -> Files:
    tasks = episode_tasks(selection, context.make(task_jobs(selection)))
    shards = list(_shards(selection, tasks))
    reels = {camera: videos.reels_of(selection, film) for camera, film in films.items()}
    places = {names.camera_key(camera): _places(camera_reels) for camera, camera_reels in reels.items()}
    data = context.make([_data_job(shard, context.derived) for shard in shards])
    tables = context.make(
        [
            _episodes_job(shard, places, result.folder, context.derived)
            for shard, result in zip(shards, data, strict=True)
        ]
    )
    summaries = context.make(list(summary_jobs(selection, shards, data, tables)))
    trained_with = Path(training[names.META + names.STATISTICS].path) if training else None
    write = partial(
        metadata.write_metadata,
        selection,
        films,
        tasks,
        code_version(*_CONVERTERS),
        data,
        tables,
        summaries,
        trained_with,
    )
    meta = context.make_here(Job("lerobot-meta", selection.result_key, write, "its metadata"))

    files = {name if name == names.CARD else names.META + name: meta.file(name) for name in meta.files}
    data_path, video_path, place = names.DATA_V21, names.VIDEO_V21, names.place_v21
    if not _is_v21(selection):
        data_path, video_path, place = names.DATA, names.VIDEO, names.place
        files |= {names.EPISODES.format(**place(n)): table.file(EPISODES_FILE) for n, table in enumerate(tables)}
    files |= {data_path.format(**place(number)): steps.file(DATA_FILE) for number, steps in enumerate(data)}
    for camera, camera_reels in reels.items():
        for number, file in enumerate(videos.video_files(camera_reels, selection.schema.rate, context)):
            files[video_path.format(video_key=names.camera_key(camera), **place(number))] = file
    return files


def _places(reels: list[videos.Reel]) -> list[tuple[int, int]]:
    return [
        (number, before)
        for number, reel in enumerate(reels)
        for before in accumulate((member.steps for member in reel.members[:-1]), initial=0)
    ]


def _shards(selection: Selection, tasks: list[list[str]]) -> Iterator[Shard]:
    """Shards are filled in order, so that a new episode changes only the last shard."""
    numbers = metadata.task_indices(tasks)
    shard, steps = Shard(0, 0, 0, selection.schema, code_version(*_CONVERTERS), [], [], _is_v21(selection)), 0
    # Depth lies in the table of steps, and would all be written again for each episode that joined its shard.
    most = 1 if shard.depth_cameras or _is_v21(selection) else SHARD_EPISODES
    for index, member in enumerate(selection.members):
        if steps - shard.first_step >= SHARD_STEPS or len(shard.members) == most:
            yield shard
            shard = replace(shard, number=shard.number + 1, first_episode=index, first_step=steps, members=[], tasks=[])
        shard.members.append(member)
        shard.tasks.append({task: numbers[task] for task in tasks[index]})
        steps += member.steps
    yield shard


def _data_key(shard: Shard) -> str:
    rows = [[member.id, member.row["episode_key"], member.row["success"], member.shaping] for member in shard.members]
    tasks = [number for numbers in shard.tasks for number in numbers.values()]
    dtypes = [shard.schema.is_stepped, [feature.dtype for feature in shard.schema.features], shard.schema.precise]
    key = key_of(code_version("lerobot"), shard.first_episode, shard.first_step, rows, tasks, dtypes, shard.is_v21)
    if annotations := shard.schema.annotations:  # span labels change an episode's digest, but not its key
        digests = [member.digest for member in shard.members if member.annotations]
        key = key_of(key, list(map(astuple, annotations)), digests)
    return key_in_family(_depth_family(shard), key) if shard.depth_cameras else key


def _depth_family(shard: Shard) -> str:
    frames = [
        [camera.signal, member.clips[camera.signal].frames]
        for member in shard.members
        for camera in shard.depth_cameras
    ]
    return key_of(code_version("lerobot"), frames)


def _data_job(shard: Shard, derived: Derived) -> Job:
    find_relative = partial(derived.relative, "lerobot-data", _depth_family(shard))
    job = Job("lerobot-data", _data_key(shard), partial(write_data, shard, find_relative), shard.about)
    if len(shard.members) == 1:
        return replace(job, member=shard.members[0])
    return replace(job, trials=partial(_each_alone, shard, derived))


def _each_alone(shard: Shard, derived: Derived) -> Iterator[Job]:
    for member, tasks in zip(shard.members, shard.tasks, strict=True):
        yield _data_job(replace(shard, members=[member], tasks=[tasks]), derived)


def _episodes_job(shard: Shard, places: Places, data_folder: str, derived: Derived) -> Job:
    shard_places = {
        key: by_episode[shard.first_episode : shard.first_episode + len(shard.members)]
        for key, by_episode in places.items()
    }
    key = key_of(
        shard.version, _data_key(shard), shard.number, [member.digest for member in shard.members], shard_places
    )
    return Job("lerobot-episodes", key, partial(write_episodes, shard, shard_places, data_folder, derived), shard.about)
