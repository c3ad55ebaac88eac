"""Sends each dataset's versions to the bucket that its `publish` names, and erases those that were forgotten."""

from contextlib import suppress
from dataclasses import dataclass

from bagmill.errors import BagmillError, explain
from bagmill.progress import Progress
from bagmill.project.load import Project
from bagmill.publish.bucket import BucketPublisher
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
    refused: frozenset[str]  # the URLs among those whose bucket did answer


def upload_datasets(project: Project, store: Store, progress: Progress) -> Uploaded:
    newest, failures, errors = {}, {}, erase_doomed(store)
    for url, error in errors.items():
        failures[url] = f"it holds a forgotten capture, and is not erased yet: {explain(error)}"
    for name, dataset in project.settings.datasets.items():
        if not dataset.url:
            continue
        publisher = BucketPublisher(home := dataset.url / name)
        for version in unsent(store, name, home):
            try:
                _upload(store, publisher, version, progress)
            except (BagmillError, OSError) as error:
                url = str(home / version.path.name)
                failures[url], errors[url] = explain(error), error
                if isinstance(error, RemoteError):
                    break
        for version in versions_of(store, name)[-1:]:
            if version not in unsent(store, name, home):
                newest[name] = str(home / version.path.name)
    refused = frozenset(url for url, error in errors.items() if not isinstance(error, UnreachableError))
    return Uploaded(newest, failures, refused)


def unsent(store: Store, dataset: str, home: Url) -> list[Version]:
    """The versions that a bucket lacks by the store's own records, so that a run with nothing to do asks no bucket."""
    whole = {upload.number for upload in uploads_to(store, home) if upload.steps & {"whole", "doomed"}}
    damaged = marked_damage(store).get(str(home), ())
    versions = versions_of(store, dataset)
    return [version for version in versions if version.number not in whole or version.path.name in damaged]


def _upload(store: Store, publisher: BucketPublisher, version: Version, progress: Progress) -> None:
    home = publisher.home
    fresh = Upload(store, version.dataset, version.number, mark_of(version), place_of(home))
    earlier = {old.claim: old for old in uploads_to(store, home)}
    upload = earlier.get(fresh.claim, fresh)
    ours = {*earlier, upload.claim}
    # A store that was restored from a backup may have versions whose upload it has no record of.
    for other in versions_of(store, version.dataset) if publisher.claims() - ours else ():
        with suppress(FileNotFoundError, BagmillError):
            ours.add(f"v{other.number}-{mark_of(other)}")
    # Noted first, so that `forget` knows of every file that may be there.
    upload.note("begun", home=str(home), captures=sorted(held_captures(version)))
    publisher.claim(upload.claim, ours)
    lacking = publisher.lacking(version)
    with progress(f"Uploading {version}", len(lacking)) as advance:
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
    away: dict[Url, Exception] = {}
    for upload in doomed(store):
        try:
            if upload.home in away:
                raise away[upload.home]
            # Without the claim, what lies there is another store's.
            if upload.claim in (publisher := BucketPublisher(upload.home)).claims():
                publisher.erase(upload.number)
            upload.note("erased")
        except (BagmillError, OSError) as error:
            failures[str(upload.url)] = away[upload.home] = error
    return failures
