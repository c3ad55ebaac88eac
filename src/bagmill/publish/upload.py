"""Sends each dataset's versions to where its `publish` says, and erases those that were forgotten."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from bagmill.errors import BagmillError, StoreError, explain
from bagmill.progress import Progress
from bagmill.project.datasets import Dataset
from bagmill.project.load import Project
from bagmill.publish.bucket import BucketPublisher
from bagmill.publish.hub import HubPublisher
from bagmill.publish.loss import held_captures
from bagmill.remote.server import RemoteError, UnreachableError
from bagmill.remote.urls import Url
from bagmill.store.damage import mark_damage, marked_damage
from bagmill.store.store import Store
from bagmill.store.uploads import Upload, mark_of, place_of, read_uploads, uploads_to
from bagmill.store.versions import Version, versions_of


@dataclass(frozen=True)
class Uploaded:
    newest: dict[str, str]  # by dataset, the URL of its newest version
    failures: dict[str, str]  # the reason, by a version's URL
    refused: frozenset[str]  # the URLs among those whose server did answer


def publisher_of(store: Store, home: Url) -> BucketPublisher | HubPublisher:
    return HubPublisher(home, store.scratch) if home.scheme == "hf" else BucketPublisher(home)


def upload_datasets(project: Project, store: Store, progress: Progress) -> Uploaded:
    newest, failures, errors = {}, {}, erase_doomed(store)
    for url, error in errors.items():
        failures[url] = f"it holds a forgotten capture, and is not erased yet: {explain(error)}"
    for name, dataset in project.settings.datasets.items():
        if not (home := dataset.home(name)):
            continue
        publisher = publisher_of(store, home)
        for version in unsent(store, name, dataset):
            try:
                _upload(store, dataset, publisher, version, progress)
            except (BagmillError, OSError) as error:
                url = str(home / version.path.name)
                failures[url], errors[url] = explain(error), error
                if isinstance(error, RemoteError):
                    break
        for version in versions_of(store, name)[-1:]:
            if version in sent(store, name, dataset) and version not in unsent(store, name, dataset):
                newest[name] = str(home if home.scheme == "hf" else home / version.path.name)
    refused = frozenset(url for url, error in errors.items() if not isinstance(error, UnreachableError))
    return Uploaded(newest, failures, refused)


def sent(store: Store, name: str, dataset: Dataset) -> list[Version]:
    """The versions that should be there by the store's own records."""
    home = dataset.home(name)
    whole = {upload.number for upload in uploads_to(store, home) if "whole" in upload.steps} if home else ()
    return [version for version in _shared(store, name, dataset) if version.number in whole]


def unsent(store: Store, name: str, dataset: Dataset) -> list[Version]:
    """The versions still to be sent by the store's own records, so that a run with nothing to do asks no server."""
    if not (home := dataset.home(name)):
        return []
    whole = {upload.number for upload in uploads_to(store, home) if upload.steps & {"whole", "doomed"}}
    damaged = marked_damage(store).get(str(home), ())
    versions = _shared(store, name, dataset)
    return [version for version in versions if version.number not in whole or version.path.name in damaged]


def _shared(store: Store, name: str, dataset: Dataset) -> list[Version]:
    """A bucket gets every version and the hub the newest, unless it has labels that the dataset has since withheld."""
    versions, home = versions_of(store, name), dataset.home(name)
    return list(
        filter(partial(_has_only, dataset.exported_labels), versions[-1:] if home and home.scheme == "hf" else versions)
    )


def _has_only(labels: tuple[str, ...] | None, version: Version) -> bool:
    if labels is None:
        return True
    try:
        own = version.settings["settings"].get("labels")
    except (FileNotFoundError, StoreError):
        return False
    return own is not None and set(own) <= set(labels)


def _upload(
    store: Store, dataset: Dataset, publisher: BucketPublisher | HubPublisher, version: Version, progress: Progress
) -> None:
    home, private = publisher.home, dataset.private is not False
    fresh = Upload(store, version.dataset, version.number, mark_of(version), place_of(home))
    earlier = {old.claim: old for old in uploads_to(store, home)}
    upload = earlier.get(fresh.claim, fresh)
    ours = {*earlier, upload.claim}
    if isinstance(publisher, HubPublisher):
        if any(old.place == upload.place for old in doomed(store)):
            raise UnreachableError(f"it waits until the forgotten capture is erased from {home}")
        publisher.open(private=private)
    # A store that was restored from a backup may have versions whose upload it has no record of.
    for other in versions_of(store, version.dataset) if publisher.claims() - ours else ():
        with suppress(FileNotFoundError, BagmillError):
            ours.add(f"v{other.number}-{mark_of(other)}")
    if isinstance(publisher, HubPublisher):
        publisher.check_room(version, ours)
    # Noted before anything is written, so that `forget` knows of every file that may be there.
    upload.note("begun", home=str(home), captures=sorted(held_captures(version)))
    if isinstance(publisher, BucketPublisher):
        publisher.claim(upload.claim, ours)
    lacking = publisher.lacking(version)
    with progress(f"Uploading {version}", len(lacking)) as advance:
        if isinstance(publisher, HubPublisher):
            publisher.send(version, upload.claim, lacking, advance, private=private)
        else:
            publisher.send(version, lacking, advance)
            publisher.point_at_latest()
    upload.note("whole")
    if version.path.name in (damage := marked_damage(store)).get(str(home), ()):
        damage[str(home)].remove(version.path.name)
        mark_damage(store, damage)


def doomed(store: Store) -> list[Upload]:
    """The uploads that hold a forgotten capture, and are still to be erased."""
    return [upload for upload in read_uploads(store) if "doomed" in upload.steps and "erased" not in upload.steps]


def erase_doomed(store: Store) -> dict[str, Exception]:
    """Returns the error of each upload that could not be erased, by URL."""
    failures: dict[str, Exception] = {}
    by_home = defaultdict(list)
    for upload in doomed(store):
        by_home[upload.home].append(upload)
    for home, uploads in by_home.items():
        try:
            if isinstance(publisher := publisher_of(store, home), HubPublisher):
                _erase_from_hub(store, publisher, uploads)
            for upload in uploads:
                # Without the claim, what lies there is another store's.
                if isinstance(publisher, BucketPublisher) and upload.claim in publisher.claims():
                    publisher.erase(upload.number)
                upload.note("erased")
        except (BagmillError, OSError) as error:
            failures |= {str(upload.url): error for upload in uploads if "erased" not in upload.steps}
    return failures


def _erase_from_hub(store: Store, publisher: HubPublisher, uploads: list[Upload]) -> None:
    home = publisher.home
    if publisher.erase({upload.number for upload in uploads}, {upload.claim for upload in uploads_to(store, home)}):
        # The newest version that is left may have been sent once, and must be sent again.
        newest = [version.path.name for version in versions_of(store, uploads[-1].dataset)[-1:]]
        mark_damage(store, marked_damage(store) | {str(home): newest})
