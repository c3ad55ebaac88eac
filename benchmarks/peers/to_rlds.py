"""to_rlds.py CAPTURES OUT jpeg|png: a tfds builder that is fed decoded frames. Prints its seconds, without imports."""

import sys
import time

import numpy as np
import tensorflow  # noqa: F401 - tfds would import it later, in the timed part
import tensorflow_datasets as tfds

from episodes import CAMERAS, SHAPE, paths, steps

FOLDER, OUT, ENCODING = sys.argv[1:]


class Peer(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        step = {name: tfds.features.Tensor(shape=(7,), dtype=np.float32) for name in ("state", "qvel", "action")}
        step |= {camera: tfds.features.Image(shape=SHAPE, encoding_format=ENCODING) for camera in CAMERAS}
        features = tfds.features.FeaturesDict({"steps": tfds.features.Dataset(step)})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, _):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        for path in paths(FOLDER):
            yield path.name, {"steps": list(steps(path))}


began = time.monotonic()
Peer(data_dir=OUT).download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
print(time.monotonic() - began)
