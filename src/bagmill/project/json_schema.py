"""The JSON Schema of the project file, for editors. It is made from the settings' models."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from bagmill.formats.registry import formats_with
from bagmill.plugins.plugin import Plugins
from bagmill.project.settings import ProjectFile
from bagmill.quality.registry import Checks
from bagmill.validation import Settings, as_list

_NULL = {"type": "null"}
# The settings also take a number that is quoted.
_NUMBER = {"type": ["number", "string"], "pattern": r"^[+-]?(\d[\d_]*\.?\d*|\.\d+|inf)([eE][+-]?\d+)?$"}
# YAML 1.2 reads `yes` as text, but the settings take it for true.
_TRUTH_WORDS = ("yes", "no", "on", "off", "true", "false", "y", "n", "t", "f", "1", "0")

_SIGNAL_KEYS = {
    "topic": "A topic, or a list of topics that are merged by time",
    "clock": "The clock that its stamps are on; normally found from the data",
    "latency_s": "How much later it is stamped than it happened",
    "max_gap_s": "The longest silence that is no gap; .inf for a signal that is sent only on change",
}
_NUMBER_KEYS = _SIGNAL_KEYS | {
    "field": "A path in the message, such as pose.position.x or data[0:6]; without it, every number",
    "names": "Selects values by name where the message has names, and otherwise labels them",
    "resample": "How a step gets its value from the samples around it; max, min and mean take all in the step",
    "default": "The value in a capture that lacks this signal; one number, or one for each value",
    "scale": "The value is recorded * scale + offset; one number, or one for each value",
    "offset": "The value is recorded * scale + offset; one number, or one for each value",
    "function": "Your own function of each message, as in gripper.py:width",
    "tf": "The pose of one tf frame in another",
    "urdf": "A URDF file, for the pose of `child` in `parent` by forward kinematics",
}
_DESCRIPTIONS = {
    "ProjectFile": {
        "robots": "Each robot's source, profile and calibrations",
        "profiles": "How each kind of robot's topics become steps",
        "datasets": "Which episodes to publish, and in which formats",
        "store": "The folder where everything is kept",
        "workers": "The number of worker processes, or {dask: tcp://HOST:PORT}; by default the usable cores",
        "settle_s": "How long a file that was not closed must lie unchanged before it is salvaged",
        "stall_s": "A task that makes no progress for so long fails its capture",
        "schedule": "A cron line, in UTC, to ingest by in place of the sensor",
        "publish_every_s": "The least time between a dataset's versions in unattended runs",
        "plugins": "Python files that declare plug-ins",
        "checks": "The thresholds at which a measurement raises a flag",
        "notify": "A webhook that is told of failures and quiet robots",
    },
    "Robot": {
        "source": "A folder, one capture, s3://BUCKET/PREFIX or sftp://USER@HOST/PATH; it is only ever read",
        "include": "Patterns of the captures to take, such as mobile_*",
        "exclude": "Patterns of the captures to leave out",
        "profile": "A profile's name, or a list of {name, from} for a robot that was re-rigged",
        "labels": "Default labels of its episodes",
        "camera_ids": "An ID for each camera; by default its topic",
        "calibrations": "A capture gets the latest calibration that starts before it",
        "archive": "Whether captures are copied into the store, or left in a source that already is the archive",
    },
    "Profile": {
        "version": "Change it to align every capture again",
        "fps": "Steps a second, such as 30, 29.97 or 30000/1001",
        "state": "What the robot achieved; its parts are joined in order",
        "action": "What the robot was commanded; its parts are joined in order",
        "observations": "Other signals of numbers, each under its own key",
        "cameras": "Colour cameras; the first leads the grid",
        "depth": "Depth cameras",
        "annotations": "Texts, flags and numbers about each step, which are no input of a policy",
        "labels": "Labels that come from topics",
        "episodes": "How a capture is divided; by default it is one demonstration",
        "messages": "Folders of .msg files, for types that a capture does not define",
    },
    "NumberMapping": _NUMBER_KEYS,
    "ObservationMapping": _NUMBER_KEYS | {"plugin": "A column plug-in, which computes the values"},
    "CommandMapping": _NUMBER_KEYS
    | {
        "initial": "The value before the first command, or `measured`",
        "timeout_s": "The value is zero after so long a silence, as for velocities",
        "kind": "What its values are, for `fps` and for joining: position, velocity, delta or tool_delta",
        "next_state": "The state part whose next value is the action, for a rig that records no commands",
        "when": "The annotation that says which of two branches is in force",
        "then": "The commands while `when` is true",
        "else": "The commands while `when` is false",
    },
    "AnnotationMapping": _SIGNAL_KEYS
    | {
        "field": "A path in the message, such as buttons[4]; by default data",
        "default": "The value before the first message, and in a capture without the topic",
        "value": "Makes a flag, which is true while the topic says this, or one of these",
        "texts": "The text for each code that the topic says, or a list of them from 0",
        "timeout_s": "The value is `default` again after so long a silence",
        "still_s": "Makes a flag, which is true where the robot stands still for at least so long",
        "still": "The most that a still value moves, in its own unit; normally found from the data",
    },
    "CameraMapping": _SIGNAL_KEYS
    | {
        "plugin": "A picture plug-in, which changes every picture",
        "default": "`none` allows captures that lack this camera",
        "crop": "The region to keep: [left, top, width, height], in recorded pixels",
        "rotate": "90, 180 or 270 degrees clockwise",
        "size": "The width and height to resize to",
        "fit": "How a picture of another shape is fitted to `size`",
    },
    "Dataset": {
        "formats": "Names of formats, or names with their options",
        "where": "A SQL condition on the catalog",
        "allow": "Flags of wrong data that do not keep an episode out",
        "valid": "What to hold out: a share, {by: LABEL, share: SHARE} or {where: CONDITION}",
        "limit": "The most episodes of each group, as in {per: task, episodes: 50}",
        "fps": "Steps a second; keeps every n-th step of each episode",
        "pad": "Joins unlike robots by name, with zeros and masks for what one lacks",
        "cameras": "The cameras to export, `none`, or each name with what the rigs call it; by default all",
        "size": "The width and height of every exported picture",
        "actions": "What each part of the action becomes, such as a delta of a pose",
        "keep": "How many versions `bagmill gc` leaves; by default all",
        "publish": "s3://BUCKET/PREFIX to upload each version, or hf://OWNER/NAME for the newest",
        "private": "false lets the dataset go to a public repository on the hub",
        "labels": "The only labels and annotations that its versions hold",
    },
}


def project_schema(plugins: Plugins) -> JsonSchemaValue:
    """The schema for a project with these plug-ins. Rules that tie one key to another are left to the settings."""
    formats, checks = formats_with(plugins), Checks(plugins)
    models: list[type[Settings]] = [ProjectFile, *(format.options for format in formats.values())]
    references, schema = models_json_schema([(model, "validation") for model in models], schema_generator=_AsWritten)
    definitions = schema["$defs"]
    options = {name: references[format.options, "validation"] for name, format in formats.items()}
    thresholds = {name: _or_null(_NUMBER) | {"default": default} for name, default in checks.thresholds.items()}
    definitions["ProjectFile"]["properties"]["checks"] = _or_null(_only_keys(thresholds))
    definitions["Dataset"]["properties"] |= {
        "formats": _one_or_list({"anyOf": [{"enum": list(formats)}, _only_keys(options)]}),
        "allow": _or_null(_one_or_list({"enum": list(checks.kept_out)})),
    }
    for model, descriptions in _DESCRIPTIONS.items():
        for key, description in descriptions.items():
            definitions[model]["properties"][key]["description"] = description
    # Draft 7 is the newest that all editors know.
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "bagmill.yaml"}
    top_level: JsonSchemaValue = definitions.pop("ProjectFile")
    return head | top_level | {"$defs": definitions}


class _AsWritten(GenerateJsonSchema):
    """Describes what a user may write, which is more than the models hold after validation.

    A validator that takes further forms declares them as its `json_schema_input_type`.
    """

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        described = super().model_schema(schema)
        # A key with nothing after it counts as absent.
        required = described.get("required", [])
        keys = {key: value if key in required else _or_null(value) for key, value in described["properties"].items()}
        return _only_keys(keys) | ({"required": required} if required else {"type": ["object", "null"]})

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        default = schema.get("default")
        shown = {"default": default} if isinstance(default, str | int | float) and default != "" else {}
        return self.generate_inner(schema["schema"]) | shown

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        described = super().function_before_schema(schema)
        if schema["function"]["function"] is not as_list:
            return described
        listing = described.get("anyOf", [described])[0]  # without its alternative of null
        return {"anyOf": [listing["items"], listing]}

    def tuple_schema(self, schema: Any) -> JsonSchemaValue:
        return {"items" if key == "prefixItems" else key: value for key, value in super().tuple_schema(schema).items()}

    def bool_schema(self, schema: Any) -> JsonSchemaValue:
        words = "|".join("".join(f"[{letter}{letter.upper()}]" for letter in word) for word in _TRUTH_WORDS)
        return {"anyOf": [{"type": "boolean"}, {"type": "string", "pattern": f"^({words})$"}, {"enum": [0, 1]}]}

    def int_schema(self, schema: Any) -> JsonSchemaValue:
        return super().int_schema(schema) | _NUMBER | {"type": ["integer", "string"]}

    def float_schema(self, schema: Any) -> JsonSchemaValue:
        return super().float_schema(schema) | _NUMBER


def _only_keys(properties: dict[str, JsonSchemaValue]) -> JsonSchemaValue:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _one_or_list(item: JsonSchemaValue) -> JsonSchemaValue:
    return {"anyOf": [item, {"type": "array", "items": item}]}


def _or_null(described: JsonSchemaValue) -> JsonSchemaValue:
    """Nests no alternatives where it need not, so that a validator can name the very key that is wrong."""
    if "type" in described and "enum" not in described:
        return described | {"type": [*as_list(described["type"]), "null"]}
    default = {"default": described.pop("default")} if "default" in described else {}
    forms = [form for form in described.get("anyOf", [described]) if form != _NULL]
    return (_or_null(forms[0]) if len(forms) == 1 and "anyOf" in described else {"anyOf": [*forms, _NULL]}) | default
