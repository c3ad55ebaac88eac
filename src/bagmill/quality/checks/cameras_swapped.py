"""A camera that shows what another shows in other takes. The catalog raises the flag, by `quality/camera_places.py`."""

from bagmill.quality.contract import Check

CHECK = Check("cameras_swapped", version=1)
