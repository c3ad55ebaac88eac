"""The mp4 files of a set: each episode's video, of one kind for each camera, and joined with `pack`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import astuple, replace
from fractions import Fraction
from functools import partial
from typing import NamedTuple

from bagmill.errors import DatasetError
from bagmill.formats.contract import ExportContext, Job, file_bytes
from bagmill.formats.lerobot.options import LerobotOptions
from bagmill.formats.selection import RESIZED, Member, Selection
from bagmill.media.clips import decode_clip, finished
from bagmill.media.encoders import LEAST_SIDE, Encoder, VideoKind
from bagmill.media.packets import join_videos, settings_of
from bagmill.media.statistics import sampled_steps
from bagmill.media.video import VIDEO_FILE, VideoWriter
from bagmill.model.episode import CameraSpec
from bagmill.store.derived import Draft, StoredFile
from bagmill.store.keys import key_of

PACK_BYTES = 200 << 20
# Of a camera's steps. A few imported episodes should not give a set of recordings their slower codec.
_LEAST_COPIED = 0.1


class Film(NamedTuple):
    """One camera's videos."""

    encoder: Encoder  # of those that are not copied, which is of the same kind as those that are
    has_copies: bool
    files: Mapping[str, StoredFile]  # by episode ID


class Reel(NamedTuple):
    """The episodes in one video file."""

    members: list[Member]
    parts: list[StoredFile]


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
        if not camera.is_depth and not encoder.takes((camera.width, camera.height)):
            raise DatasetError(
                f"the pictures of {camera.signal} are {camera.width}x{camera.height}, but AV1 needs {LEAST_SIDE} "
                "pixels a side. Choose `codec: h264`, or a larger `size`."
            )


def resizing_jobs(selection: Selection) -> list[Job]:
    rate, encoder = selection.schema.rate, selection.options_of(LerobotOptions).encoder
    return [
        Job(RESIZED, clip.video, partial(_encode, member, camera, rate, encoder), member.about, member)
        for member in selection.members
        for camera in selection.schema.cameras
        if (clip := member.clips[camera.signal]).scale
    ]


def _encode(member: Member, camera: CameraSpec, rate: Fraction, encoder: Encoder, draft: Draft) -> None:
    pictures, sampled = enumerate(member.pictures(camera)), sampled_steps(member.steps)
    if camera.is_depth:
        tally = finished(
            decode_clip(((step, picture) for step, picture in pictures if step in sampled), camera, sampled)
        )
    else:
        with VideoWriter(draft.folder / VIDEO_FILE, (camera.width, camera.height), rate, encoder) as writer:
            tally = finished(decode_clip(pictures, camera, sampled, [writer]))
    tally.counts.save(draft.folder)


def films_of(selection: Selection, context: ExportContext) -> dict[CameraSpec, Film]:
    context.make(resizing_jobs(selection))
    return {camera: _film(selection, camera, context) for camera in selection.schema.cameras if not camera.is_depth}


def _film(selection: Selection, camera: CameraSpec, context: ExportContext) -> Film:
    """lerobot's tools join a camera's files, so clips of another kind than the copied ones are encoded to match."""
    size, encoder = (camera.width, camera.height), selection.options_of(LerobotOptions).encoder
    files, kinds, copied = dict[str, StoredFile](), list[VideoKind](), Counter[VideoKind]()
    encoded_kind = encoder.kind(size)
    for member in selection.members:
        result = context.stored(*member.clips[camera.signal].video_result)
        files[member.id] = result.file(VIDEO_FILE)
        kinds.append(kind := VideoKind(*result.data["copied"]) if "copied" in result.data else encoded_kind)
        copied[kind] += member.steps * ("copied" in result.data)
    if not copied.total():
        return Film(encoder, False, files)
    [(common, steps)] = copied.most_common(1)
    filmed = sum(member.steps for member in selection.members if not member.clips[camera.signal].is_padding)
    has_copies = encoder.copies == "all" or steps >= _LEAST_COPIED * filmed
    encoder = encoder.making(common if has_copies else encoded_kind)
    others = [member for member, kind in zip(selection.members, kinds, strict=True) if kind != encoder.kind(size)]
    jobs = [
        Job(
            RESIZED,
            key_of(member.clips[camera.signal].video, "to match", astuple(encoder)),
            partial(_encode, member, camera, selection.schema.rate, encoder),
            member.about,
            member,
        )
        for member in others
    ]
    files |= {member.id: made.file(VIDEO_FILE) for member, made in zip(others, context.make(jobs), strict=True)}
    return Film(encoder, has_copies, files)


def reels_of(selection: Selection, film: Film) -> list[Reel]:
    """They are filled in order, so that a new episode changes only the last file."""
    pack, reels, size, last = selection.options_of(LerobotOptions).pack, list[Reel](), 0, None
    for member in selection.members:
        file = film.files[member.id]
        settings = settings_of(file.path) if pack and film.has_copies else None
        if not reels or not pack or size + file.size > PACK_BYTES or settings != last:
            reels.append(Reel([], []))
            size, last = 0, settings
        reels[-1].members.append(member)
        reels[-1].parts.append(file)
        size += file.size
    return reels


def missing_bytes(selection: Selection, context: ExportContext) -> int:
    """A video that is not made yet takes about half as much as its frames as JPEG files."""
    pack, missing = selection.options_of(LerobotOptions).pack, 0
    for camera in (camera for camera in selection.schema.cameras if not camera.is_depth):
        clips = ((member, member.clips[camera.signal]) for member in selection.members)
        files, unmade = dict[str, StoredFile](), 0
        for member, clip in (pair for pair in clips if pack or pair[1].scale):
            if result := context.derived.get(*clip.video_result):
                files[member.id] = result.file(VIDEO_FILE)
            else:
                unmade += file_bytes(clip, context) // 2
        made = replace(selection, members=[member for member in selection.members if member.id in files])
        reels = [reel.parts for reel in reels_of(made, Film(Encoder(), False, files)) if len(reel.parts) > 1]
        unpacked = (part.size for parts in reels if not context.derived.has(*_packed(parts)) for part in parts)
        missing += unmade * (1 + pack) + sum(unpacked)
    return missing


def _packed(parts: list[StoredFile]) -> tuple[str, str]:
    return "lerobot-video", key_of([part.sha256 for part in parts])


def video_files(reels: list[Reel], rate: Fraction, context: ExportContext) -> list[StoredFile]:
    jobs = [
        Job(*_packed(parts), partial(_join, parts, rate), f"a video of {len(parts)} episodes")
        for _, parts in reels
        if len(parts) > 1
    ]
    joined = iter(context.make(jobs))
    return [next(joined).file(VIDEO_FILE) if len(parts) > 1 else parts[0] for _, parts in reels]


def _join(parts: list[StoredFile], rate: Fraction, draft: Draft) -> None:
    join_videos([part.path for part in parts], draft.folder / VIDEO_FILE, rate)
