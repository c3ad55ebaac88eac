"""The mp4 files of a set: each episode's video, resized if the dataset has a `size`, and joined with `pack`."""

from dataclasses import replace
from fractions import Fraction
from functools import partial

from bagmill.errors import DatasetError
from bagmill.formats.contract import ExportContext, Job, file_bytes
from bagmill.formats.lerobot.options import LerobotOptions
from bagmill.formats.selection import RESIZED, Member, Selection
from bagmill.media.clips import decode_clip, finished
from bagmill.media.encoders import Encoder
from bagmill.media.joining import join_videos
from bagmill.media.statistics import sampled_steps
from bagmill.media.video import AV1_LEAST_SIDE, VIDEO_FILE, VideoWriter, can_encode
from bagmill.model.episode import CameraSpec
from bagmill.store.derived import Draft, StoredFile
from bagmill.store.keys import key_of

PACK_BYTES = 200 << 20

Reel = list[Member]  # the episodes in one video file


def with_chosen_encoder(selection: Selection) -> Selection:
    """The selection with clips that name the videos of the encoder in the option `video`."""
    if (encoder := selection.options_of(LerobotOptions).encoder) == Encoder():
        return selection
    members = [
        replace(member, clips={signal: clip.encoded(encoder) for signal, clip in member.clips.items()})
        for member in selection.members
    ]
    return replace(selection, members=members)


def check_sizes(selection: Selection) -> None:
    encoder = selection.options_of(LerobotOptions).encoder
    for camera in selection.schema.cameras:
        if not camera.is_depth and not can_encode(encoder, (camera.width, camera.height)):
            raise DatasetError(
                f"the pictures of {camera.signal} are {camera.width}x{camera.height}, "
                f"but AV1 needs {AV1_LEAST_SIDE} pixels "
                "a side. Choose `codec: h264`, or a larger `size`."
            )


def resizing_jobs(selection: Selection) -> list[Job]:
    rate, encoder = selection.schema.rate, selection.options_of(LerobotOptions).encoder
    return [
        Job(RESIZED, clip.video, partial(_resize, member, camera, rate, encoder), member.about, member)
        for member in selection.members
        for camera in selection.schema.cameras
        if (clip := member.clips[camera.signal]).scale
    ]


def _resize(member: Member, camera: CameraSpec, rate: Fraction, encoder: Encoder, draft: Draft) -> None:
    pictures, sampled = enumerate(member.content.pictures(camera.signal)), sampled_steps(member.steps)
    if camera.is_depth:
        tally = finished(
            decode_clip(((step, picture) for step, picture in pictures if step in sampled), camera, sampled)
        )
    else:
        with VideoWriter(draft.folder / VIDEO_FILE, (camera.width, camera.height), rate, encoder) as writer:
            tally = finished(decode_clip(pictures, camera, sampled, [writer]))
    tally.counts.save(draft.folder)


def reels_of(selection: Selection, context: ExportContext) -> dict[CameraSpec, list[Reel]]:
    """Each camera's files. They are filled in order, so that a new episode changes only the last file."""
    pack, by_camera = selection.options_of(LerobotOptions).pack, {}
    for camera in (camera for camera in selection.schema.cameras if not camera.is_depth):
        reels, size = list[Reel](), 0
        for member in selection.members:
            video_size = _size(member, camera, context) if pack else 0
            if not reels or not pack or size + video_size > PACK_BYTES:
                reels.append([])
                size = 0
            reels[-1].append(member)
            size += video_size
        by_camera[camera] = reels
    return by_camera


def missing_bytes(selection: Selection, context: ExportContext) -> int:
    has, size = context.derived.has, 0
    for camera, reels in reels_of(selection, context).items():
        for reel in reels:
            size += sum(
                _size(member, camera, context) for member in reel if not has(*member.clips[camera.signal].video_result)
            )
            if len(reel) > 1 and not has(*_packed(reel, camera)):
                size += sum(_size(member, camera, context) for member in reel)
    return size


def _size(member: Member, camera: CameraSpec, context: ExportContext) -> int:
    """The size of a clip's video. One that is not made yet takes about half as much as its frames as JPEG files."""
    clip = member.clips[camera.signal]
    result = context.derived.get(*clip.video_result)
    return result.file(VIDEO_FILE).size if result else file_bytes(clip, context) // 2


def _packed(reel: Reel, camera: CameraSpec) -> tuple[str, str]:
    return "lerobot-video", key_of([member.clips[camera.signal].video for member in reel])


def video_files(reels: list[Reel], camera: CameraSpec, rate: Fraction, context: ExportContext) -> list[StoredFile]:
    parts = [
        [context.stored(*member.clips[camera.signal].video_result).file(VIDEO_FILE) for member in reel]
        for reel in reels
    ]
    jobs = [
        Job(*_packed(reel, camera), partial(_join, files, rate), f"a video of {len(reel)} episodes")
        for reel, files in zip(reels, parts, strict=True)
        if len(reel) > 1
    ]
    joined = iter(context.make(jobs))
    return [next(joined).file(VIDEO_FILE) if len(files) > 1 else files[0] for files in parts]


def _join(parts: list[StoredFile], rate: Fraction, draft: Draft) -> None:
    join_videos([part.path for part in parts], draft.folder / VIDEO_FILE, rate)
