"""Findings, and the flags that belong to no check."""

from typing import NamedTuple

EXCLUDE = "exclude"  # the label by which a person keeps an episode out


class Finding(NamedTuple):
    """Where and why an episode has a flag. The fields are those of the catalog's `findings`."""

    flag: str
    source: str | None  # the signal
    start_s: float  # from the episode's first step
    end_s: float
    value: float | None
    detail: str


# The flags that reading and aligning raise, which concern the whole episode.
NOTES = {
    "arrival_time": "A source is timed by its arrival, so it keeps its transport delay until `latency_s` is set.",
    "assumed_bgr": (
        "An HDF5 file's JPEGs were taken to hold blue first, as ALOHA's do. If red and blue are swapped, set "
        "`channels: rgb` on the camera; `channels: bgr` confirms the guess."
    ),
    "assumed_rgb": (
        "An HDF5 file's JPEGs were taken to be ordinary ones. If red and blue are swapped, set `channels: bgr` on the "
        "camera; `channels: rgb` confirms the guess."
    ),
    "assumed_robot_clock": (
        "The robot's clock is a little ahead of the recorder's, and a camera was taken to share it. Set "
        "`clock: header` on the camera if it does, or else `clock: recorder`."
    ),
    "awaited_command": (
        "The capture's beginning is lost, since an action part was first commanded over a second after the others. "
        "Give that part an `initial`."
    ),
    "defaulted": "The capture lacks a signal that has a `default`. `bagmill lineage` lists it with no clock.",
    "mended_values": "Rows that lacked a value took it from their neighbours, or were cut from the ends.",
    "label_topic_silent": "A topic that should give a label sent nothing.",
    "never_commanded": "An action part is never commanded, so `initial` or the measured position stands in.",
    "repeated_frames": "Some pictures are missing or broken, and their neighbours stand in.",
    "resampled": "The set's own rate is not the profile's, so its steps were resampled.",
    "twin_differs": "A duplicate that stays out has another `exclude`, `success` or task. Check which is right.",
    "unclear_success": "The capture's own `success` is neither true nor false.",
    "uneven_steps": "The set's own timestamps show a stall between two steps.",
}
