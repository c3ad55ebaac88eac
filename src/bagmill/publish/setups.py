"""Gathers each robot's setup from its newest episodes in a dataset."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import PurePath
from typing import Any

import numpy as np

from bagmill.catalog.build import Catalog
from bagmill.convert.recipes import Recipe
from bagmill.convert.stored_episodes import StoredPiece
from bagmill.formats.steps import exported_dtype, vector_dtype
from bagmill.model.columns import widened
from bagmill.model.episode import Episode, EpisodeSchema
from bagmill.project.profile import Profile
from bagmill.publish.setup import CameraSetup, FormSetup, Setup, Setups
from bagmill.publish.shaping import Shaping

_SAMPLED = 32  # episodes, for the sizes of pictures and the levels of a gripper


class RobotSetup:
    def __init__(self, catalog: Catalog, shaping: Shaping, rows: list[int]) -> None:
        """`rows` are those of the robot's episodes that share a shaping and a recipe, oldest first."""
        self._catalog, self._shaping = catalog, shaping
        self._rows = rows[:: -max(1, len(rows) // _SAMPLED)]

    def stored_as(self, schema: EpisodeSchema) -> Setup:
        """`schema` is the set's, as one format stores it."""
        dtypes = {"state": vector_dtype(schema, "state")}
        dtypes |= {part.name: exported_dtype(part, schema) for part in schema.group("observations")}
        loaded = {name: widened(np.empty(0, dtype)).dtype.name for name, dtype in dtypes.items()}
        schemas = self._common.schemas | {"set": replace(schema, annotations=()).to_json()}
        return self._common.model_copy(update={"schemas": schemas, "dtypes": loaded})

    @cached_property
    def _common(self) -> Setup:
        shaping, recipe, forms = self._shaping, self._recipe, {}
        for part in shaping.actions:
            levels = None if part.form.threshold is None else part.levels(self._episodes)
            followed = part.followed(self._episodes) if part.form.target == "command" else 1.0
            command = next((own for own in shaping.ordered.group("action") if own.name == part.name), None)
            spread = part.spread(command, self._episodes) if part.target.group != "action" else 1.0
            forms[part.name] = FormSetup(form=part.form, followed=followed, spread=spread, levels=levels)
        stages = {"given": shaping.given, "ordered": shaping.ordered, "formed": shaping.formed}
        signals = [shaping.given_signal(camera.signal) for camera in shaping.cameras]
        return Setup(
            profile=_described(recipe.profile),
            corrections=recipe.corrections.model_dump(mode="json", exclude_defaults=True, exclude={"cameras"}),
            chains={name: recipe.named.chain(mapping) for name, mapping in recipe.profile.computed()},
            cameras={signal: self._camera(signal) for signal in signals},
            schemas={stage: replace(schema, annotations=()).to_json() for stage, schema in stages.items()},
            renamed=dict(shaping.renamed),
            forms=forms,
            padding=shaping.padding.to_json() if shaping.padding else None,
            dtypes={},
        )

    def _camera(self, signal: str) -> CameraSetup:
        streams, sizes = zip(*(piece.camera(signal) for piece in self._pieces), strict=True)
        return CameraSetup(
            stream=streams[0].to_json() | {"channels": [], "parameter_sets": []}, sizes=sorted(set(sizes))
        )

    @cached_property
    def _recipe(self) -> Recipe:
        recipe = self._catalog.states[self._catalog.rows[self._rows[0], "capture_id"]].recipe
        assert recipe is not None
        return recipe

    @cached_property
    def _pieces(self) -> list[StoredPiece]:
        catalog = self._catalog
        places = catalog.rows["capture_id", "_piece"][self._rows].iter_rows()
        return [catalog.results.stored_piece(catalog.states[capture_id], number) for capture_id, number in places]

    @cached_property
    def _episodes(self) -> list[Episode]:
        return [self._shaping.before_forms(piece.episode()) for piece in self._pieces]


def robot_setups(catalog: Catalog, shapings: list[tuple[Shaping, list[int]]]) -> dict[str, RobotSetup]:
    """By robot: the recipe of its newest episode, and of the episodes with that recipe, those that lack least."""
    by_robot = defaultdict(list)
    for number, (_, rows) in enumerate(shapings):
        facts = catalog.rows["robot", "recorded_at", "converter_version", "calibration_sha256"][rows].iter_rows()
        for row, (robot, recorded_at, *recipe) in zip(rows, facts, strict=True):
            by_robot[robot].append((recorded_at, row, number, recipe))
    setups = {}
    for robot, episodes in sorted(by_robot.items()):
        newest = max(episodes)[3]
        current = [(row, number) for _, row, number, recipe in sorted(episodes) if recipe == newest]
        numbers = dict.fromkeys(number for _, number in reversed(current))
        chosen = max(numbers, key=lambda number: _fullness(shapings[number][0].given))
        alike = {number for number in numbers if shapings[number][0].given.shape == shapings[chosen][0].given.shape}
        setups[robot] = RobotSetup(catalog, shapings[chosen][0], [row for row, number in current if number in alike])
    return setups


def setups_text(robots: dict[str, RobotSetup], schema: EpisodeSchema) -> str:
    """Robots whose setups are equal share one."""
    setups, numbers = list[Setup](), {}
    for name, robot in robots.items():
        if (setup := robot.stored_as(schema)) not in setups:
            setups.append(setup)
        numbers[name] = setups.index(setup)
    return Setups(setups=setups, robots=numbers).model_dump_json(indent=1)


def _fullness(schema: EpisodeSchema) -> int:
    return len(schema.cameras) + sum(not feature.default for feature in schema.features)


def _described(profile: Profile) -> dict[str, Any]:
    """Without the folders of the files that it names, which may tell of the machine."""
    kept = {"fps", "state", "action", "observations", "cameras", "depth"}
    described = profile.model_dump(mode="json", exclude_unset=True, include=kept)
    for name, mapping in profile.action.items():
        if mapping.otherwise:  # the policy drives where no person does
            described["action"][name] = described["action"][name]["else"]
    for mapping in (
        mapping for group in ("state", "action", "observations") for mapping in described.get(group, {}).values()
    ):
        mapping |= {key: PurePath(mapping[key]).name for key in ("function", "urdf") if mapping.get(key)}
    for mapping in (mapping for group in kept - {"fps"} for mapping in described.get(group, {}).values()):
        mapping.pop("max_gap_s", None)  # JSON has no infinity
    return described
