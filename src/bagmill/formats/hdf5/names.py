"""The names of files, groups and attributes in the three HDF5 layouts."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bagmill.model.episode import CameraSpec

# Attributes in every layout.
NAMES, MODEL_FILE, SIMULATOR_SETTINGS = "names", "model_file", "simulator_settings"
ANNOTATIONS = "annotations/"  # in each episode's file or group

# ALOHA
EPISODE_FILE = "episode_{}.hdf5"
STATE, VELOCITY, ACTION = "observations/qpos", "observations/qvel", "action"
IMAGES, DEPTH, JPEG_LENGTHS = "observations/images", "observations/depth", "compress_len"
IS_COMPRESSED, IS_DERIVED = "compress", "derived"  # attributes of the file, and of VELOCITY

# robomimic and ManiSkill
ACTIONS, REWARDS = "actions", "rewards"

# robomimic
DEMOS, MASKS, NEXT_OBS, FINAL_OBS = "data", "mask", "next_obs", "final_obs"
ENV_ARGS, EP_META = "env_args", "ep_meta"

# ManiSkill
TRAJECTORY, ENV_STATES = "traj_", "env_states"
ENV_INFO, ELAPSED_STEPS = "env_info", "elapsed_steps"


def aloha_path(column: str) -> str:
    """The path of "state", "action", "observations.NAME" or a signal such as "reward"."""
    return STATE if column == "state" else column.replace(".", "/", 1)


def aloha_camera_path(camera: "CameraSpec") -> str:
    return f"{DEPTH if camera.is_depth else IMAGES}/{camera.name}"
