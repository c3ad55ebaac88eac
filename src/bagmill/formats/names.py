"""The names that all formats share. Like each format's own `names`, this is also read by `readers` and `training`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bagmill.model.episode import CameraSpec

DESCRIPTION_FILE = "bagmill.json"
SETUPS_FILE = "adapter.json"  # which publishing adds beside the description
CALIBRATIONS = "calibrations"  # a folder that publishing adds to each format's folder
SIM_STATE = "sim_state"  # the one signal of the group `signals` that is a vector
# Marks an episode that had no observation after its last action, in a layout that needs one.
FINAL_IS_REPEATED = "final_is_repeated"
DEPTH_SUFFIX = "_depth"
SIGNALS = ("reward", "terminated", "truncated", "success", "fail", SIM_STATE)
PRESENT = "present"  # the group of the masks of a dataset with `pad`
ANNOTATION_PREFIX = "annotations."  # for an annotation whose bare name would be taken for something else


def flat_name(camera: "CameraSpec") -> str:
    """A camera's name in the formats that keep colour and depth side by side."""
    return camera.name + DEPTH_SUFFIX if camera.is_depth else camera.name


def camera_name(flat: str, *, is_depth: bool) -> str:
    """The inverse of `flat_name`."""
    return flat.removesuffix(DEPTH_SUFFIX) if is_depth else flat
