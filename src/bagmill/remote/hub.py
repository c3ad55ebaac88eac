"""A dataset repository on the Hugging Face hub, through huggingface_hub, which finds the token and HF_ENDPOINT."""

import logging
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, RepoFile, errors, get_session
from huggingface_hub.utils.tqdm import disable_progress_bars

from bagmill.remote.server import ANSWER_WITHIN_S, RefusedError, RemoteError, UnreachableError
from bagmill.remote.urls import Url

_TYPE = "dataset"
_SILENCE_S = 300  # the hub may take long over a large commit
_TOKEN = "Run `hf auth login`, or set HF_TOKEN, with a token that may write to it"


class HubFile(NamedTuple):
    size: int
    sha256: str | None  # of a large file
    blob_id: str | None  # git's hash of a small file


class Head(NamedTuple):
    commit: str
    is_private: bool


class MissingRepositoryError(RefusedError):
    """The repository does not exist, or the token may not see it."""


class Repository:
    def __init__(self, url: Url) -> None:
        self._url, self._id, self._api = url, f"{url.host}/{url.path}", HfApi()

    def head(self) -> Head:
        with self._asking():
            info = self._api.dataset_info(self._id, timeout=ANSWER_WITHIN_S)
        return Head(str(info.sha), info.private is True)

    def create(self, *, private: bool) -> None:
        with self._asking():
            self._api.create_repo(self._id, repo_type=_TYPE, private=private, exist_ok=True)

    def files(self, commit: str) -> dict[str, HubFile]:
        with self._asking():
            return {
                file.path: HubFile(
                    file.size,
                    file.lfs.sha256 if file.lfs else None,
                    None if file.lfs or file.xet_hash else file.blob_id,
                )
                for file in self._api.list_repo_tree(self._id, recursive=True, revision=commit, repo_type=_TYPE)
                if isinstance(file, RepoFile)
            }

    def read(self, name: str, commit: str, scratch: Path) -> bytes:
        with tempfile.TemporaryDirectory(dir=scratch) as folder, self._asking():
            path = self._api.hf_hub_download(self._id, name, repo_type=_TYPE, revision=commit, local_dir=folder)
            return Path(path).read_bytes()

    def stage(self, name_to_content: Mapping[str, Path | bytes]) -> list[CommitOperationAdd]:
        """Send the large files ahead. Nobody sees them until they are committed."""
        with self._asking():
            additions = [CommitOperationAdd(name, content) for name, content in name_to_content.items()]
            self._api.preupload_lfs_files(self._id, additions, repo_type=_TYPE, free_memory=False)
        return additions

    def commit(self, staged: Iterable[CommitOperationAdd], deleted: Iterable[str], message: str, parent: str) -> str:
        """Returns the new commit. The hub refuses it if anyone has committed since `parent`."""
        operations: list[CommitOperationAdd | CommitOperationDelete] = [*staged]
        operations += (CommitOperationDelete(name, is_folder=False) for name in deleted)
        with self._asking():
            return self._api.create_commit(
                self._id, operations, commit_message=message, repo_type=_TYPE, parent_commit=parent
            ).oid

    def tags(self) -> dict[str, str]:
        with self._asking():
            return {tag.name: tag.target_commit for tag in self._api.list_repo_refs(self._id, repo_type=_TYPE).tags}

    def move_tags(self, names: Collection[str], commit: str | None) -> None:
        """Point these tags at a commit, or with None, delete them. The hub cannot move a tag in one step."""
        tags = self.tags()
        with self._asking():
            for name in (name for name in names if tags.get(name) != commit):
                if name in tags:
                    self._api.delete_tag(self._id, tag=name, repo_type=_TYPE)
                if commit:
                    self._api.create_tag(self._id, tag=name, revision=commit, repo_type=_TYPE)

    def drop_history(self, is_erased: Callable[[str, str], bool]) -> None:
        """Make one commit of the main branch, and delete the large files that `is_erased` picks by path and hash."""
        with self._asking():
            self._api.super_squash_history(self._id, repo_type=_TYPE, commit_message="Erase the earlier versions")
            large = self._api.list_lfs_files(self._id, repo_type=_TYPE)
            erased = [file for file in large if is_erased(file.filename, file.file_oid)]
            self._api.permanently_delete_lfs_files(self._id, erased, repo_type=_TYPE)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """The client waits for ever by default, and its warnings quote signed URLs."""
        session, logger = get_session(), logging.getLogger("huggingface_hub")
        timeout, level = session.timeout, logger.level
        session.timeout = _SILENCE_S
        logger.setLevel(logging.CRITICAL)
        try:
            with disable_progress_bars():
                yield
        except Exception as error:
            raise _as_remote_error(error, self._url) from None
        finally:
            session.timeout = timeout
            logger.setLevel(level)


def _as_remote_error(error: BaseException, url: Url) -> RemoteError:
    if str(error).startswith("Invalid metadata in README.md"):
        return RefusedError(
            f"the hub refuses the card of {url}. Give `license` a name that it knows, such as cc-by-4.0"
        )
    if not isinstance(error, errors.HfHubHTTPError) and error.__cause__:
        return _as_remote_error(error.__cause__, url)
    if isinstance(error, errors.OfflineModeIsEnabled):
        return RefusedError(f"{url} is not asked, since HF_HUB_OFFLINE is set. Unset it")
    if not isinstance(error, errors.HfHubHTTPError):
        kind = type(error).__name__
        if isinstance(error, ValueError) or kind == "LocalProtocolError":
            return RefusedError(
                f"the hub's client cannot be used for {url} ({kind}). Check HF_TOKEN and the other HF_*"
            )
        return UnreachableError(f"the hub does not answer for {url} ({kind})")
    status = error.response.status_code
    if isinstance(error, errors.RepositoryNotFoundError):
        return MissingRepositoryError(f"{url} does not exist, or is hidden from this token ({status}). {_TOKEN}")
    if status in (408, 409, 412, 429) or status >= 500:
        return UnreachableError(f"the hub cannot take {url} just now ({status})")
    remedy = f"{_TOKEN}, and check its owner's storage quota" if status in (401, 402, 403) else "Check the hub's limits"
    return RefusedError(f"{url} is refused ({status}). {remedy}")
