"""Where a project's troubles are reported."""

import os
import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from bagmill.validation import Settings, wrong


class Webhook(Settings, frozen=True):
    """Where notices are posted. The URL is a secret, and is in no message."""

    url: str | None = Field(None, repr=False)
    url_env: str | None = None
    quiet_after_s: Annotated[float, Field(gt=0)] = 86_400

    @model_validator(mode="after")
    def _has_one_url(self) -> Self:
        if (self.url is None) == (self.url_env is None):
            raise wrong("expected either `url` or `url_env`, the name of a variable that holds it. Give one.")
        if self.url is not None and not re.fullmatch(r"https?://\S+", self.url):
            raise wrong("this is no web address. Write it as https://HOST/PATH.")
        return self

    @property
    def address(self) -> str | None:
        return self.url or os.environ.get(self.url_env or "")


def _as_webhook(value: Any) -> Any:
    if not isinstance(value, dict | str | None):
        raise wrong("expected one URL, or keys with values. Write it as `notify: https://HOST/PATH`.")
    return {"url": value} if isinstance(value, str) else value


Notify = Annotated[Webhook | None, BeforeValidator(_as_webhook, json_schema_input_type=str | Webhook)]
