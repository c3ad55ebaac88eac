"""Finds a project and reads all its settings, once."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel, ValidationError

from bagmill.errors import ProjectError
from bagmill.formats.format import Format
from bagmill.formats.registry import formats_with
from bagmill.model.units import EPOCH, to_datetime
from bagmill.plugins.loading import load_plugins
from bagmill.plugins.plugin import Plugin, Plugins
from bagmill.project.calibration import Calibration, read_calibration
from bagmill.project.layout import Layout, read_layouts
from bagmill.project.named_files import NamedFiles, read_named_files
from bagmill.project.notify import Notify, Webhook
from bagmill.project.profile import Profile
from bagmill.project.settings import ProjectFile, Texts, in_force
from bagmill.quality.registry import Checks
from bagmill.store.plugin_reads import with_files_read
from bagmill.validation import Text, read_document, validated
from bagmill.yaml_files import Document, YamlError

PROJECT_FILE = "bagmill.yaml"


@dataclass(frozen=True)
class Project:
    root: Path
    settings: ProjectFile
    calibrations: dict[tuple[str, str], Calibration]  # by robot and ID
    named_files: dict[str, NamedFiles]  # by profile
    layouts: dict[str, tuple[Layout, ...]]  # by robot
    plugins: Plugins
    checks: Checks
    formats: dict[str, Format]
    document: Document
    digest: str  # changes with the project file or any file that it names

    def path(self, written: str) -> Path:
        return _path_in(self.root, written)

    @property
    def store_path(self) -> Path:
        return self.path(self.settings.store)

    def plugins_of(self, profile: Profile) -> dict[str, Plugin]:
        """The column and picture plug-ins that a profile uses, by signal."""
        return {signal: self.plugins.of_kind(kind)[name] for signal, (kind, name) in profile.plugin_names().items()}

    def profile_name(self, robot: str, time_ns: int) -> str | None:
        entry = in_force(self.settings.robots[robot].profile, time_ns)
        return entry.name if entry else None

    def calibration(self, robot: str, time_ns: int) -> Calibration | None:
        entry = in_force(self.settings.robots[robot].calibrations, time_ns)
        return self.calibrations[robot, entry.id] if entry else None

    def starts_ns(self, robot: str) -> list[int]:
        """When each of a robot's profiles and calibrations starts, in order."""
        settings = self.settings.robots.get(robot)
        entries = (*settings.profile, *settings.calibrations) if settings else ()
        return sorted((entry.since - EPOCH) // timedelta(microseconds=1) * 1000 for entry in entries)

    def change_between(self, robot: str, first_ns: int, last_ns: int) -> str | None:
        """The first other profile or calibration that the robot gets between these times, in words."""
        settings, first, last = self.settings.robots[robot], to_datetime(first_ns), to_datetime(last_ns)
        profile, calibration = self.profile_name(robot, first_ns), self.calibration(robot, first_ns)
        changes = [(entry.since, f"the profile {entry.name}") for entry in settings.profile if entry.name != profile]
        changes += [
            (entry.since, f"the calibration {entry.id}")
            for entry in settings.calibrations
            if not calibration or entry.id != calibration.id
        ]
        if not (between := [change for change in changes if first < change[0] <= last]):
            return None
        since, what = min(between)
        return f"{what} holds only from {since.isoformat().removesuffix('T00:00:00+00:00')}"


def _path_in(root: Path, written: str) -> Path:
    return Path(os.path.normpath(root / Path(written).expanduser()))


def find_project(given: str | Path | None = None) -> Path:
    """The project's folder: the one given, or else BAGMILL_PROJECT, or else the current one."""
    path = Path(given or os.environ.get("BAGMILL_PROJECT") or ".").expanduser().resolve()
    return path.parent if path.name == PROJECT_FILE else path


# Every call of the API reads the file afresh, and parsing it takes longer than many of them.
_parsed = lru_cache(maxsize=2)(read_document)


def _read_project_file(root: Path) -> tuple[bytes, Document]:
    file = root / PROJECT_FILE
    try:
        content = file.read_bytes()
    except OSError as error:
        raise ProjectError(
            f"{file} cannot be read ({error.strerror}). Draft one with `bagmill init FOLDER`, "
            "or name the project's folder with --project or BAGMILL_PROJECT."
        ) from error
    return content, _parsed(content, str(file))


def load_listed_plugins(root: Path, document: Document | None = None) -> Plugins:
    """A project's plug-ins, even where its other settings are wrong."""
    document = document or _read_project_file(root)[1]
    entries = validated(_ListedPlugins, document).plugins if isinstance(document.data, dict) else None
    with _named_at(document.where(["plugins"])) if entries else nullcontext():
        return load_plugins(root, entries or ())


def load_project(given: str | Path | None = None) -> Project:
    root = find_project(given)
    content, document = _read_project_file(root)
    plugins = load_listed_plugins(root, document)  # first, since the other settings may name them
    settings = validated(ProjectFile, document, plugins)
    plugins = Plugins(tuple(with_files_read(plugin, root, _path_in(root, settings.store)) for plugin in plugins))
    checks = Checks(plugins, settings.checks)
    _ = checks.batches  # refuses a check plug-in that has a built-in name
    calibrations = _read_calibrations(root, settings, document)
    named = {}
    for name, profile in settings.profiles.items():
        with _named_at(document.where(["profiles", name])):
            named[name] = read_named_files(root, profile)
    layouts = {}
    for name, robot in settings.robots.items():
        with _named_at(document.where(["robots", name, "layout"])):
            layouts[name] = read_layouts(_path_in(root, written) for written in robot.layout)
    hashes = [calibration.hashes() for calibration in calibrations.values()] + [
        files.hashes() for files in named.values()
    ]
    hashes += [{plugin.lineage: plugin.code.digest} for plugin in plugins]
    hashes += [{name: layout.model_dump_json()} for name, own in layouts.items() for layout in own]
    digest = hashlib.sha256(content + repr(hashes).encode()).hexdigest()
    return Project(
        root, settings, calibrations, named, layouts, plugins, checks, formats_with(plugins), document, digest
    )


class _ListedPlugins(BaseModel, extra="ignore"):
    plugins: Texts | None = None


class _Notifying(BaseModel, extra="ignore"):
    store: Text | None = None
    notify: Notify = None


def find_plugins(given: str | Path | None = None) -> Plugins:
    """The plug-ins of the project, even where the rest of its file is wrong. With no project, the installed ones."""
    root, entries = find_project(given), None
    with suppress(OSError, YamlError, ValidationError):
        entries = _ListedPlugins.model_validate(Document((root / PROJECT_FILE).read_bytes(), PROJECT_FILE).data).plugins
    return load_plugins(root, entries or ())


def load_notify(root: Path) -> tuple[Path, Webhook | None]:
    """The store and the webhook, even where the rest of the project file is wrong."""
    try:
        notifying = _Notifying.model_validate(Document((root / PROJECT_FILE).read_bytes(), PROJECT_FILE).data)
    except (OSError, YamlError, ValidationError):
        notifying = _Notifying()
    return _path_in(root, notifying.store or "store"), notifying.notify


def _read_calibrations(root: Path, settings: ProjectFile, document: Document) -> dict[tuple[str, str], Calibration]:
    calibrations: dict[tuple[str, str], Calibration] = {}
    for name, robot in settings.robots.items():
        profiles = [settings.profiles[entry.name] for entry in robot.profile]
        where = document.where(["robots", name, "calibrations"])
        for entry in robot.calibrations:
            files, attached = (
                [root / Path(path).expanduser() for path in written] for written in (entry.file, entry.attach)
            )
            with _named_at(where):
                calibration = read_calibration(entry.id, files, attached, profiles)
            if calibrations.setdefault((name, entry.id), calibration).sha256 != calibration.sha256:
                raise ProjectError(f"{where}: two different files have the ID {entry.id!r}. Give each its own.")
    return calibrations


@contextmanager
def _named_at(where: str) -> Iterator[None]:
    try:
        yield
    except ProjectError as error:
        raise ProjectError(f"{where}: {error}") from error
