"""A small picture of a capture's commands against its states, from the numbers."""

import io
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from bagmill.model.episode import Array, Episode, EpisodeSchema

_WIDTH, _GUTTER, _ROW, _MOST_ROWS = 768, 120, 30, 16
_PAPER, _RULE, _TEXT, _STATE, _COMMAND = range(5)
_PALETTE = [255, 255, 255, 225, 228, 232, 60, 66, 76, 31, 102, 209, 224, 123, 16]


def paired_columns(schema: EpisodeSchema) -> list[tuple[str, int | None, int | None]]:
    """A title, and its column in the joined state and in the joined action, which are matched by name."""
    state, action = (
        [(feature.name, name) for feature in schema.group(group) for name in feature.names]
        for group in ("state", "action")
    )
    titles = schema.names("action")
    by_part = {part: column for column, part in enumerate(action)}
    by_title = {title: column for column, title in enumerate(titles)}
    pairs: list[tuple[str, int | None, int | None]] = [
        (title, column, by_part.get(state[column], by_title.get(title)))
        for column, title in enumerate(schema.names("state"))
    ]
    taken = {column for _, _, column in pairs}
    return pairs + [(title, None, column) for column, title in enumerate(titles) if column not in taken]


def sketch(schema: EpisodeSchema, episode: Episode) -> bytes:
    """A PNG file, with a row for each of the first joints."""
    pairs = paired_columns(schema)[:_MOST_ROWS]
    columns = {
        group: [column for feature in schema.group(group) for column in episode.values[feature.signal].T]
        for group in ("state", "action")
    }
    image = Image.new("P", (_WIDTH, _ROW * len(pairs) + 18), _PAPER)
    image.putpalette(_PALETTE)
    draw, bottom = ImageDraw.Draw(image), _ROW * len(pairs)
    for row, (title, state, action) in enumerate(pairs):
        both = ((_COMMAND, "action", action), (_STATE, "state", state))
        lines = {ink: _envelope(columns[group][column]) for ink, group, column in both if column is not None}
        heights = np.concatenate([line[:, 1] for line in lines.values()])
        low, high = (heights.min(), heights.max()) if len(heights) else (0, 0)
        draw.text((4, row * _ROW + 9), title.encode("latin-1", "replace").decode("latin-1")[:18], _TEXT, _font())
        draw.line([0, (row + 1) * _ROW, _WIDTH, (row + 1) * _ROW], _RULE)
        for ink, line in lines.items():
            share = (line[:, 1] - low) / (high - low) if high > low else np.full(len(line), 0.5)
            x, y = _GUTTER + line[:, 0] * (_WIDTH - _GUTTER - 4), (row + 1) * _ROW - 3 - share * (_ROW - 6)
            draw.line(np.column_stack([x, y]).round().ravel().tolist(), ink)
    legend = (4, "state", _STATE), (44, "command", _COMMAND), (_GUTTER, "0 s", _TEXT)
    for left, text, ink in (*legend, (_WIDTH - 58, f"{float(len(episode) / schema.rate):7.1f} s", _TEXT)):
        draw.text((left, bottom + 4), text, ink, _font())
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _envelope(values: Array) -> Array:
    """Points of (share of the time, value). Many steps become their least and greatest, so that a spike shows."""
    starts = np.unique(np.linspace(0, len(values) - 1, _WIDTH // 2).astype(int))
    ends = [extreme.reduceat(values.astype(np.float64), starts) for extreme in (np.fmin, np.fmax)]
    points = np.column_stack([starts.repeat(2) / max(len(values) - 1, 1), np.column_stack(ends).ravel()])
    return points.compress(np.abs(points[:, 1]) < 1e150, axis=0)


@cache
def _font() -> ImageFont.ImageFont:
    return ImageFont.load_default_imagefont()
