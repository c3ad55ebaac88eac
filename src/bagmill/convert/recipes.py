"""A recipe is the profile and calibration that convert a capture. The keys of its results follow from it."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from bagmill.converters import RELEASE, code_version
from bagmill.formats.selection import Clip
from bagmill.model.episode import EpisodeSchema
from bagmill.model.facts import Cutting, PieceFacts
from bagmill.model.spans import Span
from bagmill.plugins.plugin import Plugin
from bagmill.project.calibration import Calibration, Corrections
from bagmill.project.load import Project
from bagmill.project.named_files import NamedFiles
from bagmill.project.profile import Profile
from bagmill.store.keys import key_of, keys_with
from bagmill.store.records import Capture


@dataclass(frozen=True)
class Recipe:
    profile_name: str
    profile: Profile
    named: NamedFiles
    calibration: Calibration | None
    calibration_sha256: str | None
    converter_version: str
    digest: str
    plugins: dict[str, Plugin]  # the profile's column and picture plug-ins, by signal
    reader: Plugin | None  # if a plug-in reads the capture
    cuts: tuple[Span, ...] = ()  # a person's cuts and splits, which make it the recipe of one capture
    uncut_digest: str | None = None

    @classmethod
    def of(cls, project: Project, name: str, calibration: Calibration | None, reader: Plugin | None) -> "Recipe":
        profile, named = project.settings.profiles[name], project.named_files[name]
        plugins = project.plugins_of(profile)
        lineages = list(dict.fromkeys(plugin.lineage for plugin in (reader, *plugins.values()) if plugin))
        # Defaults are left out, so that a new option changes no key until it is used.
        settings = key_of(profile.model_dump(exclude_defaults=True), named.hashes())
        code = code_version("read", "align")
        version = "+".join([code, f"{name}.v{profile.version}.{settings[:8]}", *lineages])
        content = calibration.sha256 if calibration else None
        digest = key_of(code, settings, content, *lineages)
        return cls(name, profile, named, calibration, content, version, digest, plugins, reader)

    def with_cuts(self, cuts: tuple[Span, ...]) -> "Recipe":
        return replace(self, cuts=cuts, uncut_digest=self.digest, digest=key_of(self.digest, cuts))

    @property
    def all_plugins(self) -> list[Plugin]:
        return list(dict.fromkeys(plugin for plugin in (self.reader, *self.plugins.values()) if plugin))

    @property
    def corrections(self) -> Corrections:
        return self.calibration.corrections if self.calibration else Corrections()

    def key(self, capture: Capture) -> str:
        return conversion_key(capture.sha256, self.digest)

    def uncut_key(self, capture: Capture) -> str:
        return conversion_key(capture.sha256, self.uncut_digest or self.digest)

    @cached_property
    def with_lineage(self) -> Callable[[str], str]:
        """Gives a key of a conversion's key and the `lineage`."""
        return keys_with(self.lineage())

    def lineage(self) -> dict[str, str | None]:
        return {
            "profile": self.profile_name,
            "calibration_id": self.calibration.id if self.calibration else None,
            "calibration_sha256": self.calibration_sha256,
            "converter_version": self.converter_version,
        }


def conversion_key(capture_sha256: str, recipe_digest: str) -> str:
    return key_of(capture_sha256, recipe_digest)


def failure_key(key: str) -> str:
    return key_of(key, RELEASE, code_version("quality", "thumbnails", "video"))


@dataclass(frozen=True, slots=True)
class PieceEntry:
    """A stored piece as its description tells it, without its arrays."""

    number: int
    opens_log_ns: int | None
    log_span_ns: tuple[int, int]
    holds_end: bool
    labels: dict[str, Any]
    facts: PieceFacts
    clips: dict[str, Clip]
    continues: bool
    key: str  # the catalog's `episode_key`
    cutting: Cutting | None
    runs: list[Span]  # of the recording's own annotations, in steps

    @property
    def usable(self) -> bool:
        return self.facts.status == "ok"

    @property
    def logged_ns(self) -> int:
        """The time of the piece's first step, as the recorder's clock or its own rows tell it."""
        return self.log_span_ns[0] if self.facts.recorded_ns is None else self.facts.recorded_ns


@dataclass(frozen=True, slots=True)
class Conversion:
    schema: EpisodeSchema
    metadata: dict[str, str]
    pieces: list[PieceEntry]

    @property
    def uncut_pieces(self) -> int:
        return last.number + 1 if (last := self.pieces[-1].cutting) else len(self.pieces)

    @property
    def log_start_ns(self) -> int:
        """The first step of the capture's first piece, before any cut."""
        return first.log_start_ns if (first := self.pieces[0].cutting) else self.pieces[0].log_span_ns[0]

    @classmethod
    def of(cls, data: dict[str, Any], key: str) -> "Conversion":
        schema, version = schema_of(data["layout"]), code_version("video")
        pieces = []
        for number, piece in enumerate(data["pieces"]):
            clips = {
                camera: Clip(frames, key_of(version, frames), key_of(version, frames, str(schema.rate)))
                for camera, frames in piece["frames"].items()
            }
            start, end = piece["log_span_ns"]
            pieces.append(
                PieceEntry(
                    number,
                    piece["opens_log_ns"],
                    (start, end),
                    piece["holds_end"],
                    piece["labels"],
                    PieceFacts.from_json(piece["facts"]),
                    clips,
                    piece["continues"],
                    piece.get("key") or key_of(key, number),
                    Cutting.from_json(piece["cutting"]) if "cutting" in piece else None,
                    [Span(*run) for run in piece.get("runs", ())],
                )
            )
        return cls(schema, data["metadata"], pieces)


@lru_cache(maxsize=256)
def schema_of(text: str) -> EpisodeSchema:
    """One object for all the captures that share a schema."""
    return EpisodeSchema.from_json(json.loads(text))
