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
from bagmill.ingest.copying import CopyResult, known_by_rows, probes_to_keep, shared_checksum, take, with_identity
from bagmill.readers.datasets.episode_ref import EXCERPT_FILE, EpisodeFiles
from bagmill.readers.datasets.identity import identity_of
from bagmill.readers.discovery.folders import SourceEntry
from bagmill.readers.files import AnyFile, state_of
from bagmill.readers.messages.recording import Recording
from bagmill.remote.files import RemoteFile, RemoteFolder
from bagmill.store.files import checksum, copy_with_checksum, finish, sync
from bagmill.store.keys import key_of
from bagmill.store.records import CaptureFile

_MOST_LINKS = 30_000  # ext4 allows 65,000
_NOT_IN_PLACE = (
    "it is an episode of a set, and from a URL `archive: in-place` takes only bags and files that hold one episode. "
    "Set `archive: copy` for its robot, or `exclude` it."
)


def take_file(found: SourceEntry, scratch: Path | None, lookalikes: frozenset[str]) -> CopyResult | None:
    """A file that is an episode by itself is known by its bytes, like a bag."""
    taken = take(found, scratch, lookalikes)
    if taken is None or taken.sha256 in lookalikes:
        return taken
    return known_by_rows(taken, found, [taken.copy / taken.files[0].name] if taken.copy else found.files)


def take_episode(found: SourceEntry, scratch: Path, known: frozenset[str], *, copies: bool) -> CopyResult | None:
    """Nothing is copied if it has one of the `known` hashes. None means that it is still changing."""
    paths = found.files
    assert isinstance(paths, EpisodeFiles)
    assert found.in_set
    fetched = None
    if isinstance(paths.folder, RemoteFolder):
        if not copies:
            raise BagmillError(_NOT_IN_PLACE)
        # A key is any text, and as a path this one would lead out of the store.
        if stray := next(
            (path for name, path in zip(paths.ref.files, paths.paths, strict=True) if name[0] == "/"), None
        ):
            raise BagmillError(f"the name of {stray} has two slashes in a row. Rename it, or `exclude` its episode.")
        # First, so that it is read from the disk.
        fetched = _copied(paths, scratch)
        paths = EpisodeFiles(fetched[1], paths.ref)
    ref, identity = paths.ref, identity_of(paths, pictures=True)
    held = identity.whole if identity else [ref.problem, found.name, *map(shared_checksum, paths.paths)]
    # A set may hold the same episode twice, but a folder of tables under another name is only a copy.
    taken = CopyResult(_hash("" if ref.layout == "tables" else ref.key, held), ())
    if fetched or taken.sha256 not in known:
        with Recording(paths) as recording:
            taken = replace(taken, closed=recording.was_closed())
        if copies or not ref.files:
            files, copy = fetched or _copied(paths, scratch)
            taken = replace(taken, files=files, copy=copy)
        else:
            taken = _left_in_place(taken, paths)
    if found.is_unchanged():
        return with_identity(taken, found, found.in_set.set_name, identity)
    if taken.copy:
        shutil.rmtree(taken.copy)
    return None


def _copied(paths: EpisodeFiles, scratch: Path) -> tuple[tuple[CaptureFile, ...], Path]:
    copy, ref = scratch / uuid.uuid4().hex, paths.ref
    copy.mkdir()
    (copy / EXCERPT_FILE).write_bytes(ref.to_bytes())
    finish(copy / EXCERPT_FILE)
    files = [CaptureFile(EXCERPT_FILE, *checksum(copy / EXCERPT_FILE))]
    for name, path in zip(ref.files, paths.paths, strict=True):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        place = _copy if ref.layout == "tables" else _link
        files.append(CaptureFile(name, *place(path, copy / name, scratch)))
    for folder in {copy / each for name in ref.files for each in Path(name).parents} | {copy}:
        sync(folder)
    return tuple(files), copy


def _left_in_place(taken: CopyResult, paths: EpisodeFiles) -> CopyResult:
    """Its files are part of what it is: once one is rewritten, a successor must vouch for the new bytes."""
    files = tuple(CaptureFile(name, *shared_checksum(paths.folder / name)) for name in paths.ref.files)
    ref = json.loads(paths.ref.to_bytes())
    sha256 = _hash(taken.sha256, files)
    return replace(taken, sha256=sha256, files=files, arrays={"excerpt": ref}, probes=probes_to_keep(paths))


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
    shared = scratch / key_of(*state_of(source))
    note = shared.with_suffix(".json")
    with FileLock(shared.with_suffix(".lock")).acquire(cancel_check=keep_waiting):
        if not note.exists() or shared.stat().st_nlink > _MOST_LINKS:
            note.unlink(missing_ok=True)
            shared.unlink(missing_ok=True)
            note.write_text(json.dumps(_copy(source, shared, scratch)))
        target.hardlink_to(shared)
        size, sha256 = json.loads(note.read_text())
    return size, sha256
