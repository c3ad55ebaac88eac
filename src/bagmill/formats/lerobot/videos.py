"""The mp4 files of a set: the episodes' own, resized where the dataset asks, and joined where it packs them."""

from dataclasses import replace
from fractions import Fraction
from functools import partial

from bagmill.episode import View
from bagmill.errors import DatasetError
from bagmill.formats.contract import Job, Workshop, file_bytes
from bagmill.formats.selection import RESIZED, Member, Selection, encoder_of
from bagmill.media.clips import finished, pass_over
from bagmill.media.encoders import Encoder
from bagmill.media.joining import join_videos
from bagmill.media.statistics import sampled_steps
from bagmill.media.video import AV1_LEAST_SIDE, VIDEO_FILE, VideoWriter, can_encode
from bagmill.store.derived import Draft, StoredFile
from bagmill.store.keys import key_of

PACK_BYTES = 200 << 20

Reel = list[Member]  # the episodes in one file


def with_own_videos(selection: Selection) -> Selection:
    """Its clips name the videos that its `video` option asks for."""
    if (encoder := encoder_of(selection.options["lerobot"])) == Encoder():
        return selection
    members = [
        replace(member, clips={source: clip.encoded(encoder) for source, clip in member.clips.items()})
        for member in selection.members
    ]
    return replace(selection, members=members)


def check_sizes(selection: Selection) -> None:
    encoder = encoder_of(selection.options["lerobot"])
    for view in selection.layout.views:
        if not view.is_depth and not can_encode(encoder, (view.width, view.height)):
            raise DatasetError(
                f"the pictures of {view.source} are {view.width}x{view.height}, but AV1 needs {AV1_LEAST_SIDE} pixels "
                "a side. Choose `codec: h264`, or a larger `size`."
            )


def resizing_jobs(selection: Selection) -> list[Job]:
    rate, encoder = selection.layout.rate, encoder_of(selection.options["lerobot"])
    return [
        Job(RESIZED, clip.video, partial(_resize, member, view, rate, encoder), member.about, member)
        for member in selection.members
        for view in selection.layout.views
        if (clip := member.clips[view.source]).scale
    ]


def _resize(member: Member, view: View, rate: Fraction, encoder: Encoder, draft: Draft) -> None:
    pictures, sampled = enumerate(member.content.pictures(view.source)), sampled_steps(member.steps)
    if view.is_depth:
        tally = finished(pass_over(((step, each) for step, each in pictures if step in sampled), view, sampled))
    else:
        with VideoWriter(draft.folder / VIDEO_FILE, (view.width, view.height), rate, encoder) as writer:
            tally = finished(pass_over(pictures, view, sampled, [writer]))
    tally.counts.save(draft.folder)


def reels_of(selection: Selection, workshop: Workshop) -> dict[View, list[Reel]]:
    """Filled in order, so that a new episode changes only the last."""
    pack, found = selection.options["lerobot"].pack, {}
    for view in (view for view in selection.layout.views if not view.is_depth):
        reels, size = list[Reel](), 0
        for member in selection.members:
            own = _size(member, view, workshop) if pack else 0
            if not reels or not pack or size + own > PACK_BYTES:
                reels.append([])
                size = 0
            reels[-1].append(member)
            size += own
        found[view] = reels
    return found


def missing_bytes(selection: Selection, workshop: Workshop) -> int:
    has, size = workshop.derived.has, 0
    for view, reels in reels_of(selection, workshop).items():
        for reel in reels:
            size += sum(_size(each, view, workshop) for each in reel if not has(*each.clips[view.source].video_result))
            if len(reel) > 1 and not has(*_packed(reel, view)):
                size += sum(_size(member, view, workshop) for member in reel)
    return size


def _size(member: Member, view: View, workshop: Workshop) -> int:
    """Of a video that is not made yet, about half of what its frames take as JPEG files."""
    clip = member.clips[view.source]
    result = workshop.derived.get(*clip.video_result)
    return result.file(VIDEO_FILE).size if result else file_bytes(clip, workshop) // 2


def _packed(reel: Reel, view: View) -> tuple[str, str]:
    return "lerobot-video", key_of([member.clips[view.source].video for member in reel])


def video_files(reels: list[Reel], view: View, rate: Fraction, workshop: Workshop) -> list[StoredFile]:
    parts = [
        [workshop.stored(*each.clips[view.source].video_result).file(VIDEO_FILE) for each in reel] for reel in reels
    ]
    jobs = [
        Job(*_packed(reel, view), partial(_join, files, rate), f"a video of {len(reel)} episodes")
        for reel, files in zip(reels, parts, strict=True)
        if len(reel) > 1
    ]
    joined = iter(workshop.make(jobs))
    return [next(joined).file(VIDEO_FILE) if len(files) > 1 else files[0] for files in parts]


def _join(parts: list[StoredFile], rate: Fraction, draft: Draft) -> None:
    join_videos([each.path for each in parts], draft.folder / VIDEO_FILE, rate)
