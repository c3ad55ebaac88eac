"""Finds the files behind one episode's pictures, when the first picture is asked for."""

import shutil
import tempfile
import threading
import weakref
from dataclasses import replace
from pathlib import Path

from bagmill.convert.stored_episodes import StoredPiece
from bagmill.errors import StoreError
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.joins import JoinedCapture
from bagmill.ingest.location import NOWHERE, CaptureLocation
from bagmill.ingest.sources import ANSWER_WITHIN_S
from bagmill.project.load import Project
from bagmill.store.records import Records
from bagmill.store.store import Store


class PieceFinder:
    def __init__(self, project: Project, store: Store, capture_id: str, piece: StoredPiece) -> None:
        self._project, self._store, self._capture_id = project, store, capture_id
        self._piece = piece
        self._files, self._lock = NOWHERE, threading.Lock()

    def __call__(self) -> StoredPiece:
        with self._lock:
            self._files = self._files or self._find()
        return replace(self._piece, files=self._files)

    def _find(self) -> CaptureLocation:
        ids = [self._capture_id, *self._piece.companions()]
        index = CaptureIndex(self._project, self._store, Records.read_some(self._store, ids))
        bags = [index.records.captures[key] for key in ids if key in index.records.captures]
        capture = None if len(bags) < len(ids) else JoinedCapture.of(bags) if bags[1:] else bags[0]
        if capture and not index.files(capture):  # it was left in its source
            index = index.scan_sources(within_s=ANSWER_WITHIN_S)
        if not capture or not (files := index.files(capture)):
            raise StoreError(
                f"The capture {self._capture_id} is neither in the archive nor in its source. "
                "Restore it, or see to it that its source can be reached."
            )
        if not files.download:
            return files
        # The store's own scratch folder belongs to whoever holds the lock.
        scratch = Path(tempfile.mkdtemp(prefix="bagmill-"))
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        return replace(files, download=files.download._replace(scratch=scratch))
