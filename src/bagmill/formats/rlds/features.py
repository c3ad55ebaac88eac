"""features.json: the tree that tells tensorflow-datasets how to read a record."""

from collections.abc import Sequence
from typing import Any

from bagmill.episode import Layout, View
from bagmill.formats.contract import flat_name
from bagmill.formats.rlds.tfrecord import encoding_of
from bagmill.formats.steps import exported, signal_features, vector_dtype, vector_groups

Node = dict[str, Any]


def feature_tree(layout: Layout, metadata: dict[str, Any]) -> Node:
    steps = {
        **{
            "observation/state" if g == "state" else g: _vector(vector_dtype(layout, g), layout.names(g))
            for g in vector_groups(layout)
        },
        **{
            f"observation/{each.name}": _vector(exported(each, layout), each.names)
            for each in layout.group("observations")
        },
        **{f"observation/{flat_name(view)}": _image(view) for view in layout.views},
        "discount": _tensor("float32"),
        **{
            name: _vector(dtype, names) if names else _tensor(dtype)
            for name, (dtype, names) in signal_features(layout).items()
            if name != "terminated"
        },
        **{name: _tensor("bool") for name in ("is_first", "is_last", "is_terminal")},
        "language_instruction": _text(),
        **{name: _tensor("int64") for name in ("step", "time_ns")},
        **{f"source_ns/{source.replace('.', '/', 1)}": _tensor("int64") for source in layout.sources},
    }
    facts = {
        f"episode_metadata/{name}": _text()
        if isinstance(value, str)
        else _tensor("bool" if isinstance(value, bool) else "int64")
        for name, value in metadata.items()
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
    return {"dimensions": [str(each) for each in dimensions]} if dimensions else {}


def _tensor(dtype: str, *dimensions: int) -> Node:
    return _node(
        "tensor_feature.Tensor", tensor={"shape": _shape(*dimensions), "dtype": dtype, "encoding": encoding_of(dtype)}
    )


def _vector(dtype: str, names: Sequence[str]) -> Node:
    return _tensor(dtype, len(names)) | {"description": ", ".join(names)}


def _image(view: View) -> Node:
    channels, dtype, file = (1, "uint16", "png") if view.is_depth else (3, "uint8", "jpeg")
    image = {"shape": _shape(view.height, view.width, channels), "dtype": dtype, "encodingFormat": file}
    return _node("image_feature.Image", image=image)


def _text() -> Node:
    return _node("text_feature.Text", text={})
