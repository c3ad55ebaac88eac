"""A capture's contact sheet and plot, as Dagster shows them."""

import base64
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import dagster as dg

from bagmill.media.strips import STRIP_FILE
from bagmill.reports.sketch import sketch
from bagmill.stages.run import Run
from bagmill.stages.survey import CaptureState
from bagmill.tasks.stored_episodes import KIND, StoredPiece

_MOST_CAMERAS = 4


def pictures(run: Run, state: CaptureState) -> dict[str, dg.MarkdownMetadataValue]:
    """Of its longest episode. No user's text goes into the Markdown."""
    usable = [piece for piece in state.pieces if piece.usable]
    if not usable or not state.conversion:
        return {}
    piece, layout, derived = (
        max(usable, key=lambda each: each.facts["steps"]),
        state.conversion.layout,
        run.store.derived,
    )
    cameras = [view.source for view in layout.views if not view.is_depth][:_MOST_CAMERAS]
    strips = [Path(derived.folder("statistics", piece.clips[each].statistics), STRIP_FILE) for each in cameras]
    shown = {}
    # A damaged result is for `verify` to find, and is no reason to stop a run here.
    with suppress(OSError, ValueError, BadZipFile):
        if strips:
            shown["contact sheet"] = _markdown("Six frames of a camera", "jpeg", [each.read_bytes() for each in strips])
        episode = StoredPiece(derived.folder(KIND, state.key or ""), piece.number, ()).episode()
        shown["plot"] = _markdown("Command against state", "png", [sketch(layout, episode)])
    return shown


def _markdown(text: str, kind: str, files: list[bytes]) -> dg.MarkdownMetadataValue:
    images = (f"![{text}](data:image/{kind};base64,{base64.b64encode(each).decode()})" for each in files)
    return dg.MetadataValue.md("\n\n".join(images))
