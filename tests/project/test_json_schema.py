"""The JSON Schema, read by the jsonschema library, agrees with the settings about what a project file may hold."""

import json
import re

import pytest
from jsonschema import Draft7Validator
from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor

import rig
import stored
from bagmill.demo.project import _project_file
from bagmill.draft.project_file import write_draft
from bagmill.plugins.loading import load_plugins
from bagmill.plugins.plugin import Plugins
from bagmill.project.datasets import Dataset
from bagmill.project.json_schema import project_schema
from bagmill.project.profile import Profile
from bagmill.project.settings import ProjectFile, Robot
from checkout import CHECKOUT
from lab import command

SCHEMA = project_schema(Plugins())
VALIDATOR = Draft7Validator(SCHEMA)
SECTIONS = {"top": ProjectFile, "profile": Profile, "dataset": Dataset, "robot": Robot}


class CoreSchema(SafeConstructor):
    """Editors read YAML 1.2's core schema, in which a date is text."""


CoreSchema.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read(text):
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = CoreSchema
    return yaml.load(text)


def project_with(section, text):
    """A small project, with these keys added to one of its sections."""
    robot, dataset = {"source": "arm", "profile": "table"}, {"formats": "hdf5"}
    profile = {"fps": 30, "state": {"arm": {"topic": "/joints"}}}
    top = {"robots": {"arm": robot}, "profiles": {"table": profile}, "datasets": {"all": dataset}}
    {"top": top, "robot": robot, "profile": profile, "dataset": dataset}[section].update(read(text))
    return top


def problems(project, validator=VALIDATOR):
    return [f"{error.json_path}: {error.message}" for error in validator.iter_errors(project)]


def test_it_is_a_schema_that_explains_the_main_keys():
    Draft7Validator.check_schema(SCHEMA)
    for described in (SCHEMA, SCHEMA["$defs"]["Dataset"]):
        assert all(key["description"] for key in described["properties"].values())


def test_the_manuals_examples_fit():
    checked, examples = [], CHECKOUT / "examples/plugins"
    validator = Draft7Validator(project_schema(load_plugins(examples, [path.name for path in examples.glob("*.py")])))
    for page in [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]:
        for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL):
            keys = set(read(text))
            if keys & {"joint_offsets", "storage", "telemetry", "load_from", "groups"}:  # other files than a project's
                continue
            section = next(name for name, model in SECTIONS.items() if keys <= set(model.model_fields))
            project = project_with(section, text)
            for name, profile in project["profiles"].items():  # an example may show only some of a profile's keys
                project["profiles"][name] = {"fps": 30, "state": {"arm": {"topic": "/joints"}}} | profile
            assert problems(project, validator) == [], (page.name, text)
            checked.append(section)
    assert set(checked) == set(SECTIONS)


def test_the_demos_file_and_drafts_fit(tmp_path):
    rig.Rig(pose=True).write(tmp_path / "bags/a.mcap")
    stored.write_lerobot(tmp_path / "sets/lerobot", [6])
    stored.write_maniskill(tmp_path / "sets/skill.h5", [[False, True, True]])
    stored.write_aloha(tmp_path / "sets/episode_0.hdf5", jpeg=True)
    drafts = [write_draft(tmp_path / name, tmp_path / f"{name}-project").path.read_text() for name in ("bags", "sets")]
    assert [problems(read(text)) for text in (_project_file(), *drafts)] == [[]] * 3


def signal(keys, group="action"):
    return "profile", f"{group}: {{top: {{topic: /a, {keys}}}}}"


@pytest.mark.parametrize(
    ("section", "text"),
    [
        ("top", "{workers: 0, notify: 'https://example.org/hook', store: 7, plugins: null, checks: null}"),
        ("top", "{workers: {dask: 'tcp://head:8786', wait_s: 5}, notify: {url_env: HOOK}, datasets: null}"),
        ("top", "checks: {frozen_s: .inf, jump_ratio: '8', unit_ratio: null}"),
        ("robot", "{include: 'a*', exclude: [b, 7], labels: {success: yes, 7: [1]}, calibrations: {id: 3}}"),
        ("robot", "profile: [table, {name: table, from: 2026-06-01}]"),
        ("robot", "profile: {name: table, from: 2026-06-01 14:30:00+01:00}"),
        ("robot", "calibrations: [{id: a, from: 20260601, file: a.yaml, attach: [b, c]}]"),
        ("profile", "{fps: 30000/1001, version: 2, cameras: null, messages: msg, episodes: null}"),
        ("profile", "{fps: '29.97', episodes: {by: idle, trim: yes}}"),
        ("profile", "episodes: {by: topic, topic: /events, start: begin, stop: [save, 2, true], trim: 1}"),
        ("profile", "episodes: {by: topic, start: {topic: /go}, stop: {topic: [/a, /b], value: 1.5}, trim: Off}"),
        ("profile", "action: {arm: {next_state: arm}, pose: {tf: {parent: a, child: b}}}"),
        signal("names: j1, scale: 2, offset: [1, 2.5], initial: 0, max_gap_s: .inf, clock: null"),
        signal("initial: measured"),
        signal("initial: [0, 1.5], names: [1, 2]"),
        signal("rotate: -90, crop: [0, 0, 8, 8], size: [4, 4]", "cameras"),
        ("dataset", "{formats: [hdf5, {lerobot: {video: {codec: av1}}}], cameras: none, allow: duplicate}"),
        ("dataset", "{formats: {hdf5: null, rlds: {layout: robomimic, horizon: 5}}, cameras: [], valid: 0}"),
        ("dataset", "{formats: {hdf5: {compression: 4, layout: null}}, cameras: top}"),
        ("dataset", "formats: {hdf5: {compression: false}, lerobot: {video: null}}"),
    ],
)
def test_each_form_that_the_settings_take_fits(section, text):
    project = project_with(section, text)
    ProjectFile.model_validate(project)
    assert problems(project) == []


@pytest.mark.parametrize(
    ("section", "text"),
    [
        ("top", "robot: {}"),
        ("top", "robots: null"),
        ("top", "checks: {frozen: 1}"),
        ("top", "workers: {dusk: 'tcp://head:8786'}"),
        ("top", "workers: many"),
        ("top", "notify: {uri: 'https://example.org'}"),
        ("robot", "sorce: arm"),
        ("robot", "archive: in_place"),
        ("robot", "profile: [{name: table, since: 2026-06-01}]"),
        ("robot", "calibrations: {file: a.yaml}"),
        ("profile", "camera: {}"),
        ("profile", "fps: fast"),
        ("profile", "fps: 0"),
        ("profile", "state: {}"),
        ("profile", "episodes: {by: topic, topic: /a, start: {valeu: 1}, stop: 0}"),
        ("profile", "episodes: {trim: maybe}"),
        signal("feild: position"),
        signal("initial: measure"),
        signal("initial: 0", "observations"),
        signal("rotate: 45", "cameras"),
        signal("size: [4]", "cameras"),
        signal("size: [4, 0]", "cameras"),
        ("dataset", "formats: [hdf]"),
        ("dataset", "formats: {lerobo: {}}"),
        ("dataset", "formats: [{hdf5: {layot: aloha}}]"),
        ("dataset", "formats: {hdf5: {pack: true}}"),
        ("dataset", "formats: {hdf5: {layout: open_x}}"),
        ("dataset", "formats: {hdf5: {compression: zip}}"),
        ("dataset", "allow: [dark_camera]"),
        ("dataset", "valid: 1"),
    ],
)
def test_a_mistake_is_flagged_by_both(section, text):
    project = project_with(section, text)
    with pytest.raises(ValidationError):
        ProjectFile.model_validate(project)
    assert len(problems(project)) == 1


PLUGINS = """
from bagmill import plugins

@plugins.check("too_fast", version=1, above=2.0, keeps_out=True)
def too_fast(episode): ...

@plugins.format("npz", version=1)
def npz(episodes, folder): ...
"""


def test_the_command_needs_no_project_and_knows_the_plugins_of_one_that_has_a_typo(tmp_path):
    assert json.loads(command("schema", cwd=tmp_path).stdout) == SCHEMA
    project = project_with("dataset", "{formats: [hdf5, npz], allow: too_fast}")
    project |= {"plugins": "lab.py", "checks": {"too_fast": 3}}
    (tmp_path / "lab.py").write_text(PLUGINS)
    (tmp_path / "bagmill.yaml").write_text(json.dumps(project | {"worker": 1}))
    assert len(problems(project)) == 3
    assert problems(project, Draft7Validator(json.loads(command("schema", cwd=tmp_path).stdout))) == []
