"""The project's settings."""

import dagster as dg

from bagmill.project.load import Project, load_project


class ProjectResource(dg.ConfigurableResource["ProjectResource"]):
    """Where bagmill.yaml is. It is read inside each run, so an edit needs no reload."""

    path: str

    def load(self) -> Project:
        return load_project(self.path)
