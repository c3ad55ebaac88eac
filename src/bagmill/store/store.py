"""The store's folders, its format version and its lock."""

import json
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from bagmill.errors import StoreError
from bagmill.store.derived import Derived
from bagmill.store.files import is_disk_full, make_folder, write_whole

# Format 2 is format 1 with span labels and undone labels. A store says so only once it holds one, so that until then
# a release that knows format 1 can still use it.
FIRST_FORMAT, FORMAT_VERSION = 1, 2


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.raw = root / "raw"
        self.records = root / "records"
        self.datasets = root / "datasets"
        self.catalog = root / "catalog"
        self.dagster = root / "dagster"
        self.format_file = root / "format.json"
        # A folder for each holder of the lock, so that a killed run's workers cannot write into a later run's.
        self.scratch = root / "scratch" / uuid.uuid4().hex
        self.derived = Derived(str(root / "derived"), self.scratch)
        self._check_format()

    def _check_format(self) -> None:
        try:
            version = json.loads(self.format_file.read_bytes())["format"]
        except (FileNotFoundError, NotADirectoryError):
            return
        except (ValueError, KeyError, TypeError) as error:
            raise StoreError(
                f'{self.format_file} is damaged. It should hold {{"format": {FORMAT_VERSION}}}.'
            ) from error
        if version not in (FIRST_FORMAT, FORMAT_VERSION):
            raise StoreError(
                f"{self.root} is a store of format {version}, but this bagmill knows formats up to {FORMAT_VERSION}. "
                "Upgrade bagmill."
            )

    def create(self) -> None:
        if self.format_file.exists():
            return
        make_folder(self.root)
        # Runs and `gc` delete things under these names, so they must not be somebody else's.
        taken = [name for name in ("catalog", "datasets", "derived", "raw", "scratch") if (self.root / name).exists()]
        if taken and not self.records.is_dir():
            raise StoreError(f"{self.root} is no store, yet holds {taken[0]}/. Set `store:` to a folder of its own.")
        make_folder(self.records)
        self._write_format(FIRST_FORMAT)

    def raise_format(self) -> None:
        self._write_format(FORMAT_VERSION)

    def _write_format(self, version: int) -> None:
        write_whole(self.format_file, json.dumps({"format": version}).encode() + b"\n")

    def identity(self, *, make: bool = False) -> str | None:
        """A random ID that moves with the store. Only the holder of the lock may `make` it."""
        if make and not (self.root / "id").exists():
            write_whole(self.root / "id", uuid.uuid4().hex.encode())
        return (self.root / "id").read_text() if (self.root / "id").exists() else None

    def _lock(self) -> FileLock:
        return FileLock(self.root / "lock", thread_local=False, fallback_to_soft=False)

    def is_locked(self) -> bool:
        if not self.format_file.exists():
            return False
        try:
            with self._lock().acquire(blocking=False):
                return False
        except Timeout:
            return True

    @contextmanager
    def locked(self, on_wait: Callable[[], None] = lambda: None, *, only_frees: bool = False) -> Iterator[None]:
        """Hold the store's lock, which everything that changes the store takes. Waits for it if need be.

        A holder that `only_frees` space goes on without a scratch folder where the disk is too full for one.
        """
        self.create()
        lock = self._lock()
        try:
            try:
                lock.acquire(blocking=False)
            except Timeout:
                on_wait()
                lock.acquire(poll_interval=0.1)
        except (OSError, NotImplementedError) as error:
            if isinstance(error, OSError) and is_disk_full(error):
                raise
            raise StoreError(self._disk_lacks("file locks", error)) from error
        try:
            try:
                self._fresh_scratch()
            except OSError as error:
                if not (only_frees and is_disk_full(error)):
                    raise
                shutil.rmtree(self.scratch.parent, ignore_errors=True)
            yield
        finally:
            shutil.rmtree(self.scratch, ignore_errors=True)
            lock.release()

    def _fresh_scratch(self) -> None:
        self.scratch.mkdir(parents=True, exist_ok=True)
        for leftover in [path for path in self.scratch.parent.iterdir() if path != self.scratch]:
            shutil.rmtree(leftover.replace(self.scratch / leftover.name), ignore_errors=True)
        probe = self.scratch / "probe"
        probe.touch()
        try:
            (self.scratch / "hard").hardlink_to(probe)
            (self.scratch / "soft").symlink_to(probe)
        except (PermissionError, NotImplementedError) as error:
            raise StoreError(self._disk_lacks("links", error)) from error

    def _disk_lacks(self, feature: str, error: Exception) -> str:
        return (
            f"{self.root} lies on a disk without {feature} ({error}), which the store needs. "
            "Set `store:` to a folder on another disk; the captures may stay where they are."
        )
