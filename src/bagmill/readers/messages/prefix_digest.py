"""Tells whether one recording is the beginning of another, even when the shorter one's bytes are gone."""

import hashlib
from dataclasses import dataclass
from itertools import islice

from bagmill.errors import CaptureError
from bagmill.readers.datasets.episode_ref import ReaderInput
from bagmill.readers.files import AnyFile
from bagmill.readers.messages.recording import Recording

_BLOCK = 1 << 20


@dataclass(frozen=True)
class PrefixDigest:
    """A digest of messages, not bytes, since closing or reindexing a bag rewrites its first record."""

    messages: int
    digest: str
    metadata: dict[str, str]


def first_log_time(paths: ReaderInput) -> int | None:
    """The log time of the first message in the file, or None if none can be read."""
    try:
        with Recording(paths) as recording:
            return next((message.log_ns for message in recording.messages(as_recorded=True)), None)
    except CaptureError:
        return None


def prefix_digest_of(paths: ReaderInput, most: int | None = None) -> PrefixDigest | None:
    digest, count = hashlib.sha256(), 0
    try:
        with Recording(paths) as recording:
            messages = recording.messages(as_recorded=True)
            for message in islice(messages, most):
                digest.update(f"{message.channel.topic} {message.log_ns} {len(message.data)} ".encode())
                digest.update(message.data)
                count += 1
            for _ in messages:
                pass  # metadata may come last
    except CaptureError:
        return None
    return PrefixDigest(count, digest.hexdigest(), recording.metadata) if count else None


def begins_with(whole: ReaderInput, part: PrefixDigest) -> bool:
    prefix = prefix_digest_of(whole, part.messages)
    return prefix is not None and prefix.digest == part.digest and part.metadata.items() <= prefix.metadata.items()


def begins_with_bytes(whole: AnyFile, size: int, sha256: str) -> bool:
    digest = hashlib.sha256()
    with whole.open("rb") as file:
        while size and (block := file.read(min(size, _BLOCK))):
            digest.update(block)
            size -= len(block)
    return digest.hexdigest() == sha256
