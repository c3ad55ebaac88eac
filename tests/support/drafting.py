"""Drafts a profile for a capture, as `bagmill init` does."""

from bagmill.draft.guess_profile import guess_profile
from bagmill.draft.project_file import write_draft
from bagmill.overview.capture import take_overview
from bagmill.project.load import load_project
from bagmill.project.profile import Profile
from stacks import Stack


def drafted(tmp_path, source="My Arm"):
    write_draft(tmp_path / source, tmp_path)
    [profile] = load_project(tmp_path).settings.profiles.values()
    return profile, (tmp_path / "bagmill.yaml").read_text()


def names_of(parts):
    return {name: part.names for name, part in parts.items()}


def guessed(folder, make, seed=0, **options):
    """A stack and the guess for its recording, without the project file and its trial conversion."""
    make(s := Stack(seed, **options))
    return s, guess_profile([take_overview([s.write(folder / "in/a.mcap")])])


def profile_of(guess):
    assert not guess.doubts
    groups = {group: {name: line.settings for name, line in lines.items()} for group, lines in guess.groups.items()}
    return Profile.model_validate({"fps": guess.fps} | groups)
