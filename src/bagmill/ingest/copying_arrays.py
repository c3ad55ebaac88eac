"""Hashes an episode that was never a bag, and copies it towards the archive."""

import hashlib
import json
import shutil
import uuid
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from bagmill.errors import BagmillError
from bagmill.heartbeat import keep_waiting
from bagmill.ingest.copying import (
    CopyResult,
    probes_to_keep,
    shared_checksum,
    with_identity,
)
from bagmill.readers.captures import open_capture
from bagmill.readers.datasets.episode_ref import PICTURE_SUFFIXES, REF_FILE, EpisodeFiles
from bagmill.readers.datasets.identity import identity_of
from bagmill.readers.discovery.entries import SourceEntry
from bagmill.readers.files import AnyFile, file_state
from bagmill.remote.files import RemoteFile, RemoteFolder
from bagmill.store.files import checksum, copy_with_checksum, finish, sync
from bagmill.store.keys import key_of
from bagmill.store.records import CaptureFile

_MOST_LINKS = 30_000  # ext4 allows 65,000
_NOT_IN_PLACE = (
    "it is an episode of a set, and from a URL `archive: in-place` takes only bags and files that hold one episode. "
    "Set `archive: copy` for its robot, or `exclude` it."
)


def copy_set_episode(entry: SourceEntry, scratch: Path, known: frozenset[str], *, copies: bool) -> CopyResult | None:
    """Hash an episode of a set, and copy it unless its hash is `known`. None if it is still changing."""
    episode = entry.files
    assert isinstance(episode, EpisodeFiles)
    assert entry.in_set
    fetched = None
    if isinstance(episode.folder, RemoteFolder):
        if not copies:
            raise BagmillError(_NOT_IN_PLACE)
        # An object's key is any text, and as a path this one would lead out of the store.
        if stray := next(
            (path for name, path in zip(episode.ref.files, episode.paths, strict=True) if name[0] == "/"), None
        ):
            raise BagmillError(f"the name of {stray} has two slashes in a row. Rename it, or `exclude` its episode.")
        # Download first, so that the episode is read from the disk.
        fetched = _copy_files(episode, scratch)
        episode = EpisodeFiles(fetched[1], episode.ref)
    ref, identity = episode.ref, identity_of(episode, pictures=True)
    content = identity.whole if identity else [ref.problem, entry.name, *map(shared_checksum, episode.paths)]
    # A set may hold the same episode twice, but a folder of tables under another name is only a copy.
    result = CopyResult(_hash("" if ref.layout == "tables" else ref.key, content), ())
    if fetched or result.sha256 not in known:
        with open_capture(episode) as recording:
            result = replace(result, closed=recording.was_closed())
        if copies or not ref.files:
            files, copy = fetched or _copy_files(episode, scratch)
            result = replace(result, files=files, copy=copy)
        else:
            result = _left_in_place(result, episode)
    if entry.is_unchanged():
        return with_identity(result, entry, entry.in_set.set_name, identity)
    if result.copy:
        shutil.rmtree(result.copy)
    return None


def _copy_files(episode: EpisodeFiles, scratch: Path) -> tuple[tuple[CaptureFile, ...], Path]:
    copy, ref = scratch / uuid.uuid4().hex, episode.ref
    copy.mkdir()
    (copy / REF_FILE).write_bytes(ref.to_bytes())
    finish(copy / REF_FILE)
    files = [CaptureFile(REF_FILE, *checksum(copy / REF_FILE))]
    for name, path in zip(ref.files, episode.paths, strict=True):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        place = _copy if ref.layout == "tables" or name.lower().endswith(PICTURE_SUFFIXES) else _link
        files.append(CaptureFile(name, *place(path, copy / name, scratch)))
    for folder in {copy / parent for name in ref.files for parent in Path(name).parents} | {copy}:
        sync(folder)
    return tuple(files), copy


def _left_in_place(result: CopyResult, episode: EpisodeFiles) -> CopyResult:
    """An episode's hash includes its files if they are not copied, so that a rewritten file gives a new capture."""
    files = tuple(CaptureFile(name, *shared_checksum(episode.folder / name)) for name in episode.ref.files)
    ref = json.loads(episode.ref.to_bytes())
    sha256 = _hash(result.sha256, files)
    return replace(result, sha256=sha256, files=files, arrays={"excerpt": ref}, probes=probes_to_keep(episode))


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _copy(source: AnyFile, target: Path, scratch: Path) -> tuple[int, str]:
    if isinstance(source, RemoteFile):
        copied = replace(source, scratch=scratch).download(target)
    else:
        copied = copy_with_checksum(source, target)
    finish(target)
    return copied


def _link(source: AnyFile, target: Path, scratch: Path) -> tuple[int, str]:
    """A file that holds many episodes is copied once, and linked into each one's folder."""
    shared = scratch / key_of(*file_state(source))
    checksum_file = shared.with_suffix(".json")
    with FileLock(shared.with_suffix(".lock")).acquire(cancel_check=keep_waiting):
        if not checksum_file.exists() or shared.stat().st_nlink > _MOST_LINKS:
            checksum_file.unlink(missing_ok=True)
            shared.unlink(missing_ok=True)
            checksum_file.write_text(json.dumps(_copy(source, shared, scratch)))
        target.hardlink_to(shared)
        size, sha256 = json.loads(checksum_file.read_text())
    return size, sha256
