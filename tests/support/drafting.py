"""Drafts a profile for a capture, as `bagmill init` does."""

from bagmill.draft.project_file import write_draft
from bagmill.project.load import load_project


def drafted(tmp_path, source="My Arm"):
    write_draft(tmp_path / source, tmp_path)
    [profile] = load_project(tmp_path).settings.profiles.values()
    return profile, (tmp_path / "bagmill.yaml").read_text()


def names_of(parts):
    return {name: part.names for name, part in parts.items()}
