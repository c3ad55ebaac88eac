"""A bucket, through s3fs. Credentials and the endpoint come from the AWS variables and files."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import s3fs
from botocore import exceptions
from fsspec.asyn import sync

from bagmill.remote.server import ANSWER_WITHIN_S, GoneError, RefusedError, ServerEntry, SpecialPaths, UnreachableError
from bagmill.remote.urls import Url

PAGE = 1000
_PART = 16 << 20
_MOST_PARTS = 10_000
_SLOWEST_BYTES_A_SECOND = 10_000
_GONE = ("NoSuchKey", "404", "PreconditionFailed", "InvalidRange")
_BUSY = ("SlowDown", "RequestTimeout", "429", "BadDigest", "IncompleteBody")
_UNKNOWN_REQUEST = ("InvalidArgument", "InvalidRequest", "NotImplemented", "XAmzContentSHA256Mismatch")
_AMAZON = re.compile(r"\.(amazonaws\.(com|com\.cn|eu)|aws)$")
_CREDENTIALS = "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, wherever bagmill or a worker runs"


class Bucket:
    """Keys go to the API as they are: s3fs's own paths give `//` and `?` a meaning, and its listings are cached."""

    def __init__(self, url: Url) -> None:
        self._name = url.host
        self._fs = _file_system(read_timeout=ANSWER_WITHIN_S)
        self._fs.retries = 1  # `ask` does the retrying

    def close(self) -> None:
        """s3fs closes its session once it is dropped."""

    def walk(self, url: Url, problems: list[str], special: SpecialPaths | None = None) -> Iterator[ServerEntry]:
        return self._entries(url, (url / "").path)

    def beside(self, url: Url, start: str) -> Iterator[ServerEntry]:
        return self._entries(url, (url / start).path, Delimiter="/")

    def folders(self, url: Url) -> list[str]:
        pages = self._pages(url, (url / "").path, Delimiter="/")
        return [folder["Prefix"][:-1].rpartition("/")[2] for page in pages for folder in page.get("CommonPrefixes", ())]

    def entry(self, url: Url) -> ServerEntry | None:
        # By listing, so that the time is the same as in `walk`.
        first = next(self._entries(url, url.path, MaxKeys=1), None) if url.path else None
        return first if first and first.url == url else None

    def _entries(self, url: Url, prefix: str, **options: Any) -> Iterator[ServerEntry]:
        for page in self._pages(url, prefix, **options):
            for item in page.get("Contents", ()):
                modified_s, tag = int(item["LastModified"].timestamp()), item.get("ETag", "").strip('"')
                yield ServerEntry(url._replace(path=item["Key"]), item["Size"], modified_s, tag)

    def _pages(self, url: Url, prefix: str, **options: Any) -> Iterator[dict[str, Any]]:
        options = {"Bucket": self._name, "Prefix": prefix, "MaxKeys": PAGE} | options
        while True:
            with _translated(url):
                page = self._fs.call_s3("list_objects_v2", **options)
            yield page
            if not page.get("IsTruncated"):
                return
            options["ContinuationToken"] = page["NextContinuationToken"]

    def read(self, entry: ServerEntry, start: int, end: int) -> bytes:
        async def get() -> tuple[bytes, str]:
            same = {"IfMatch": f'"{entry.tag}"'} if entry.tag else {}
            answer = await self._fs._call_s3(
                "get_object", Bucket=self._name, Key=entry.url.path, Range=f"bytes={start}-{end - 1}", **same
            )
            try:
                return await answer["Body"].read(), answer.get("ETag", entry.tag).strip('"')
            finally:
                answer["Body"].close()

        with _translated(entry.url):
            content, tag = sync(self._fs.loop, get)
        if (entry.tag and tag != entry.tag) or len(content) != end - start:
            raise GoneError.at(entry.url)
        return bytes(content)

    def is_encrypted(self, entry: ServerEntry) -> bool:
        with _translated(entry.url):
            head = self._fs.call_s3("head_object", Bucket=self._name, Key=entry.url.path)
        return str(head.get("ServerSideEncryption")).startswith("aws:kms")

    @cached_property
    def _writer(self) -> Any:
        """A second connection, which retries a failed part and gives the server time to copy."""
        # Google Cloud Storage and others reject the checksums that botocore adds, and Amazon's Object Lock needs them.
        is_amazon = _AMAZON.search(urlsplit(self._fs.s3.meta.endpoint_url).hostname or "")
        if is_amazon or "AWS_REQUEST_CHECKSUM_CALCULATION" in os.environ:
            return _file_system(read_timeout=120)
        return _file_system(read_timeout=120, request_checksum_calculation="when_required")

    def write(self, url: Url, content: bytes) -> None:
        with _translated(url):
            self._writer.call_s3("put_object", Bucket=self._name, Key=url.path, Body=content)

    def upload(self, path: Path, url: Url, size: int) -> None:
        part, within_s = max(_PART, size // _MOST_PARTS + 1), 120 + size / _SLOWEST_BYTES_A_SECOND
        with _translated(url):
            self._writer.put_file(str(path), str(url), chunksize=part, max_concurrency=2, timeout=within_s)

    def copy(self, source: Url, url: Url) -> None:
        with _translated(url):
            self._writer.cp_file(str(source), str(url))

    def remove(self, url: Url) -> None:
        with _translated(url):
            self._fs.call_s3("delete_object", Bucket=self._name, Key=url.path)


def _file_system(**config: object) -> Any:
    # A range has no checksum to validate, and not every server knows the header that asks for one.
    config |= {"retries": {"total_max_attempts": 1}, "response_checksum_validation": "when_required"}
    return s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False, config_kwargs=config)


@contextmanager
def _translated(url: Url) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _as_remote_error(
            error.__cause__ if isinstance(error.__cause__, exceptions.ClientError) else error, url
        ) from None


def _as_remote_error(error: BaseException, url: Url) -> OSError:
    kind = type(error).__name__
    if isinstance(error, exceptions.ClientError):
        code = re.sub(r"\W", "", str(error.response.get("Error", {}).get("Code")))[:40]
        if code in _GONE:
            return GoneError.at(url)
        if code in _BUSY or error.response.get("ResponseMetadata", {}).get("HTTPStatusCode") in (500, 502, 503, 504):
            return UnreachableError(f"the server of {url.server} cannot serve now ({code})")
        remedy = {
            "NoSuchBucket": "Check the bucket's name, and AWS_ENDPOINT_URL",
            "InvalidObjectState": "Restore it from cold storage",
            **dict.fromkeys(
                _UNKNOWN_REQUEST,
                "The server does not take this form of request. Check AWS_ENDPOINT_URL, the region, and "
                "AWS_REQUEST_CHECKSUM_CALCULATION",
            ),
        }.get(code, "Check the AWS credentials, and what the bucket allows them")
        return RefusedError(f"{url} is refused ({code}). {remedy}")
    if isinstance(error, FileNotFoundError):
        return GoneError.at(url)
    if isinstance(error, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
        return RefusedError(f"there are no AWS credentials for {url.server}. {_CREDENTIALS}")
    if isinstance(error, exceptions.SSLError):
        return RefusedError(f"the certificate of the server of {url.server} is not trusted. Set AWS_CA_BUNDLE")
    on_the_way = exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError
    if isinstance(error, exceptions.BotoCoreError | ValueError) and not isinstance(error, on_the_way):
        return RefusedError(f"the AWS settings cannot be used for {url.server} ({kind}). Check AWS_* and ~/.aws")
    return UnreachableError(f"the server of {url.server} does not answer ({kind})")
