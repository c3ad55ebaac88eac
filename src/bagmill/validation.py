"""The base of all settings, and how their errors are worded."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ValidationError, ValidationInfo, WithJsonSchema, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from bagmill.errors import BagmillError, ProjectError, did_you_mean, listed
from bagmill.plugins.plugin import Plugins
from bagmill.remote.urls import checked_url, without_secrets
from bagmill.yaml_files import Document, YamlError


def wrong(message: str, *keys: str | int) -> PydanticCustomError:
    """An error for a validator to raise, about the value under these further keys."""
    return PydanticCustomError("wrong", "{message}", {"message": message, "keys": keys})


def as_list(value: Any) -> Any:
    return value if value is None or isinstance(value, list | tuple) else [value]


def _as_text(value: Any) -> Any:
    if isinstance(value, float | bool):
        raise wrong(f"YAML reads this as {value!r}, but text is expected. Put it in quotes.")
    return str(value) if isinstance(value, int) else value


Text = Annotated[str, BeforeValidator(_as_text), WithJsonSchema({"type": ["string", "integer"]})]


def as_url(text: str, *schemes: str) -> str:
    try:
        return str(checked_url(text, schemes)).rstrip("/")
    except BagmillError as error:
        raise wrong(str(error)) from None


class Settings(BaseModel, frozen=True, extra="forbid", defer_build=True):
    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if data is None:
            return {}
        if not isinstance(data, dict):
            return data
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if key not in known:
                hint = did_you_mean(str(key), known) or f" The keys here are {listed(known, 30)}."
                raise wrong(f"unknown key {key!r}.{hint}", str(key))
        # `cameras:` with nothing under it is how people empty a section.
        return {key: value for key, value in data.items() if value is not None}


S = TypeVar("S", bound=BaseModel)


def plugins_of(info: ValidationInfo) -> Plugins:
    """For a validator: the plug-ins of the project whose settings it validates."""
    return info.context if isinstance(info.context, Plugins) else Plugins()


def parse(model: type[S], content: bytes, name: str) -> tuple[S, Document]:
    document = read_document(content, name)
    return validated(model, document), document


def read_document(content: bytes, name: str) -> Document:
    try:
        return Document(content, name)
    except YamlError as error:
        problem = without_secrets(str(error))
    # Raised with no cause, which would quote the file to Dagster's event log.
    raise ProjectError(problem)


def validated(model: type[S], document: Document, plugins: Plugins | None = None) -> S:
    try:
        return model.model_validate(document.data, context=plugins)
    except ValidationError as error:
        problem = "\n".join(_explain(document, details) for details in error.errors()[:10])
    raise ProjectError(problem)  # with no cause, as in `read_document`


def _explain(document: Document, error: ErrorDetails) -> str:
    keys = [key for key in (*error["loc"], *error.get("ctx", {}).get("keys", ())) if key != "[key]"]
    if error["type"] == "wrong":
        problem = error["msg"]
    elif error["type"] == "missing":
        problem = f"the key {keys.pop()!r} is missing. Add it."
    elif error["type"] in ("model_type", "dict_type"):
        problem = f"found {error['input']!r:.80}, but expected keys with values. Check the indentation."
    else:
        problem = f"found {error['input']!r:.80}. {error['msg'].replace('Input should', 'It should')}."
    path = ".".join(map(str, keys))
    return without_secrets(f"{document.where(keys)}: {path + ': ' if path else ''}{problem}")
