"""A capture's contact sheet and plot, as Dagster shows them."""

import base64
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import dagster as dg

from bagmill.commands.episode.sketch import sketch
from bagmill.convert.states import CaptureState, StoredResults
from bagmill.media.strips import STRIP_FILE

_MOST_CAMERAS = 4


def pictures(results: StoredResults, state: CaptureState) -> dict[str, dg.MarkdownMetadataValue]:
    """The contact sheet and plot of a capture's longest episode. No user's text goes into the Markdown."""
    usable = [piece for piece in state.pieces if piece.usable]
    if not usable or not state.conversion:
        return {}
    piece, schema, derived = (
        max(usable, key=lambda usable_piece: usable_piece.facts.steps),
        state.conversion.schema,
        results.index.store.derived,
    )
    cameras = [camera.signal for camera in schema.cameras if not camera.is_depth][:_MOST_CAMERAS]
    strips = [Path(derived.folder("statistics", piece.clips[camera].statistics), STRIP_FILE) for camera in cameras]
    shown = {}
    # A damaged result is for `verify` to find, and is no reason to stop a run here.
    with suppress(OSError, ValueError, BadZipFile):
        if strips:
            shown["contact sheet"] = _markdown(
                "Six frames of a camera", "jpeg", [strip.read_bytes() for strip in strips]
            )
        episode = results.stored_piece(state, piece.number).episode()
        shown["plot"] = _markdown("Command against state", "png", [sketch(schema, episode)])
    return shown


def _markdown(text: str, kind: str, files: list[bytes]) -> dg.MarkdownMetadataValue:
    images = (f"![{text}](data:image/{kind};base64,{base64.b64encode(file).decode()})" for file in files)
    return dg.MetadataValue.md("\n\n".join(images))
