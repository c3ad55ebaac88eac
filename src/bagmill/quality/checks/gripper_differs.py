"""A gripper with another polarity or unit than elsewhere. The catalog raises the flag, by `quality/grippers.py`."""

from bagmill.quality.contract import Check

CHECK = Check("gripper_differs", version=1)
