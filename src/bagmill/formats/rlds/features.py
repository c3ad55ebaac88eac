"""features.json: the tree that tells tensorflow-datasets how to read a record."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bagmill.formats.rlds.columns import Columns
from bagmill.formats.rlds.names import step_key
from bagmill.formats.rlds.tfrecord import encoding_of
from bagmill.model.episode import CameraSpec, EpisodeSchema

Node = dict[str, Any]


def feature_tree(schema: EpisodeSchema, columns: Columns) -> Node:
    """The content of features.json, from the `columns` of any one episode."""
    names: dict[str, Sequence[str]] = {step_key(group): schema.names(group) for group in ("state", "action")}
    names |= {step_key(feature.signal): feature.names for feature in schema.group("observations")}
    steps = {
        key: _tensor(values.dtype.name, *values.shape[1:])
        | ({"description": ", ".join(names[key])} if key in names else {})
        for key, values in columns.steps.items()
        if values.dtype.kind not in "UO"
    }
    steps |= {key: _image(camera) for key, camera in columns.pictures.items()}
    steps |= {key: _text() for key in columns.steps if key not in steps}
    facts = {
        key: _text() if isinstance(value, str) else _tensor(np.array(value).dtype.name)
        for key, value in columns.episode.items()
    }
    sequence = _node("dataset_feature.Dataset", sequence={"feature": _nested(steps), "length": "-1"})
    return _nested({"steps": sequence, **facts})


def _node(kind: str, **body: Any) -> Node:
    return {"pythonClassName": f"tensorflow_datasets.core.features.{kind}", **body}


def _nested(flat: dict[str, Node]) -> Node:
    features = {}
    for first in dict.fromkeys(path.partition("/")[0] for path in flat):
        below = {path.partition("/")[2]: node for path, node in flat.items() if path.startswith(f"{first}/")}
        features[first] = _nested(below) if below else flat[first]
    return _node("features_dict.FeaturesDict", featuresDict={"features": features})


def _shape(*dimensions: int) -> Node:
    return {"dimensions": [str(size) for size in dimensions]} if dimensions else {}


def _tensor(dtype: str, *dimensions: int) -> Node:
    return _node(
        "tensor_feature.Tensor", tensor={"shape": _shape(*dimensions), "dtype": dtype, "encoding": encoding_of(dtype)}
    )


def _image(camera: CameraSpec) -> Node:
    channels, dtype, file = (1, "uint16", "png") if camera.is_depth else (3, "uint8", "jpeg")
    image = {"shape": _shape(camera.height, camera.width, channels), "dtype": dtype, "encodingFormat": file}
    return _node("image_feature.Image", image=image)


def _text() -> Node:
    return _node("text_feature.Text", text={})
