"""Reads and aligns a capture in memory, for tests of alignment alone."""

import numpy as np

import rig
from bagmill.align.assembler import align
from bagmill.project.calibration import Corrections
from bagmill.project.profile import Profile
from bagmill.readers.captures import read_capture, read_pictures


class Aligned:
    def __init__(self, path, profile=None, **corrections):
        self.files = list(path) if isinstance(path, list) else [path]
        settings = Profile.model_validate(profile or rig.profile())
        self.reading = read_capture(self.files, settings)
        alignment = align(self.reading, settings, Corrections(**corrections))
        self.schema, self.pieces = alignment.schema, alignment.pieces

    @property
    def only(self):
        assert len(self.pieces) == 1, [piece.facts.reason for piece in self.pieces]
        return self.pieces[0]

    def values(self, source):
        return self.only.episode.values[source]

    def pictures(self, piece, camera="top"):
        [view] = (view for view in self.schema.cameras if view.signal == f"cameras.{camera}")
        pictures = read_pictures(self.files, self.reading.streams[view.signal], piece.episode.frames[view.signal])
        return [picture.rgb((view.width, view.height)) for picture in pictures]

    def camera_errors(self, camera="top"):
        """At each step of each piece, the true time of the frame less the true time of the state."""
        shown = [rig.time_shown(each) for piece in self.pieces for each in self.pictures(piece, camera)]
        return np.array(shown) - self.true_times()

    def true_times(self):
        return np.concatenate([piece.episode.values["state.arm"][:, 0] for piece in self.pieces]) / rig.RAMP

    def command_ages(self):
        sent = np.concatenate([piece.episode.values["action.arm"][:, 0] for piece in self.pieces])
        return self.true_times() - (sent - 0.5) / rig.RAMP
