"""Pictures that are stored as JPEG or PNG files."""

import io

import numpy as np
from PIL import Image

from bagmill.model.episode import Array, CameraSpec


def decode_still(file: bytes, camera: CameraSpec) -> Array:
    with Image.open(io.BytesIO(file), formats=("JPEG", "PNG")) as image:
        if camera.is_depth:
            return np.asarray(image, np.uint16)
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
