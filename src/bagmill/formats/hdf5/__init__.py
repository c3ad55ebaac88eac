"""HDF5 in the ALOHA, robomimic and ManiSkill layouts."""
