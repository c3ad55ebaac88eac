"""The project as its files say, read again when the project file or a plug-in's file changes."""

import threading
from contextlib import suppress
from pathlib import Path

from bagmill.errors import ProjectError
from bagmill.project.load import PROJECT_FILE, Project, load_project


class LiveProject:
    def __init__(self, project: Project) -> None:
        self._project, self._lock = project, threading.Lock()
        self._signature = self._files()

    def now(self) -> Project:
        """While an edit leaves the project wrong, the last sound one stays."""
        with self._lock:
            if (signature := self._files()) != self._signature:
                with suppress(ProjectError):
                    self._project = load_project(self._project.root)
                    self._signature = signature
            return self._project

    def _files(self) -> set[tuple[Path, int, int]]:
        modules = {Path(module.path) for plugin in self._project.plugins for module in plugin.code.modules.values()}
        paths = (path for path in (self._project.root / PROJECT_FILE, *modules) if path.exists())
        return {(path, (stat := path.stat()).st_mtime_ns, stat.st_size) for path in paths}
