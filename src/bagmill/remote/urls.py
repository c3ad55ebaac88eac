"""s3://bucket/prefix, sftp://user@host:port/path and hf://owner/name. A path has no percent escapes."""

import re
from typing import NamedTuple

from bagmill.errors import BagmillError

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_BUCKET = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)
LOGIN = re.compile(r"(?:(?P<user>\w[\w.@-]*)@)?(?P<host>\w[\w.-]*|\[[0-9A-Fa-f:]+\])(?::(?P<port>\d{1,5}))?", re.ASCII)
_FORMS = {"s3": "s3://BUCKET/PREFIX", "sftp": "sftp://USER@HOST/PATH", "hf": "hf://OWNER/NAME"}
_HUB_NAME = r"(?!.*(?:--|\.\.))\w(?:[\w.-]{0,94}\w)?"
_REPOSITORY = re.compile(rf"(?:datasets/)?({_HUB_NAME})/({_HUB_NAME})(?<!\.git)", re.ASCII)


class Url(NamedTuple):
    scheme: str
    host: str  # a bucket, a login with its port, or an owner on the hub
    path: str  # with no slash before it

    @classmethod
    def of(cls, text: str) -> "Url":
        scheme, _, rest = text.partition("://")
        host, _, path = rest.partition("/")
        return cls(scheme, host, path)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}/{self.path}"

    def __truediv__(self, name: str) -> "Url":
        return self._replace(path=f"{self.path}/{name}" if self.path else name)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> "Url":
        return self._replace(path=self.path.rpartition("/")[0])

    @property
    def server(self) -> "Url":
        return self._replace(path="")


def is_url(text: str) -> bool:
    return _URL.match(text.lstrip()) is not None


def checked_url(text: str, schemes: tuple[str, ...] = ("s3", "sftp")) -> Url:
    """Parse a URL that a user wrote. No error repeats the text, which may hold a secret."""
    url, forms = Url.of(text.strip().rstrip("/")), " or ".join(_FORMS[scheme] for scheme in schemes)
    if (
        "?" in text
        or re.search(r"://[^/]*:(?!\d{1,5}/).*@", text, re.DOTALL)
        or (url.scheme in ("s3", "hf") and "@" in url.host)
    ):
        raise BagmillError(
            "this URL holds a password, a key or a query, which would end up in the store and the logs. "
            f"Write it as {forms}; credentials come from "
            + (
                "HF_TOKEN or `hf auth login`."
                if url.scheme == "hf"
                else "the AWS variables and files, or from ssh keys."
            )
        )
    if url.scheme == "hf" and "hf" in schemes:
        if not (names := _REPOSITORY.fullmatch(f"{url.host}/{url.path}")):
            raise BagmillError(
                "this names no repository. Write it as hf://OWNER/NAME, with letters, digits, '_', '.' and '-'."
            )
        return Url("hf", names[1], names[2])
    match = (_BUCKET if url.scheme == "s3" else LOGIN).fullmatch(url.host)
    if url.scheme not in schemes or not match or int(match.groupdict().get("port") or 0) > 65535:
        raise BagmillError(f"this is no URL that bagmill can use. Write it as {forms}.")
    if not url.path.isprintable() or {".", ".."} & set(url.path.split("/")):
        raise BagmillError(f"this URL's path holds '.', '..' or a control character. Write it in full, as {forms}.")
    return url


def without_secrets(message: str) -> str:
    """Hide URLs that may hold a secret in a message that quotes the user. Templates such as tcp://HOST:PORT stay."""
    return re.sub(r"(?<=://)(?!HOST:PORT|USER@HOST/PATH)(?=\S*[:@?]\S)\S+", "…", message)
