"""Sends each dataset's versions to the bucket that its `publish` names, and erases those that were forgotten."""

from contextlib import suppress

from bagmill.errors import BagmillError
from bagmill.publish.bucket import BucketPublisher
from bagmill.publish.loss import held_captures
from bagmill.remote.server import RemoteError
from bagmill.remote.urls import Url
from bagmill.report import explain
from bagmill.run import Run
from bagmill.store.damage import mark_damage, marked_damage
from bagmill.store.store import Store
from bagmill.store.uploads import Upload, mark_of, place_of, read_uploads, uploads_to
from bagmill.store.versions import Version, versions_of


def unsent(store: Store, dataset: str, home: Url) -> list[Version]:
    """By the store's own records, so that a run with nothing to do needs no bucket."""
    whole = {each.number for each in uploads_to(store, home) if each.steps & {"whole", "doomed"}}
    damaged = marked_damage(store).get(str(home), ())
    return [each for each in versions_of(store, dataset) if each.number not in whole or each.path.name in damaged]


def upload_datasets(run: Run) -> None:
    for url, error in erase_doomed(run.store).items():
        _fail(run, url, f"it holds a forgotten capture, and is not erased yet: {explain(error)}")
    for name, dataset in run.project.settings.datasets.items():
        if not dataset.url:
            continue
        publisher = BucketPublisher(home := dataset.url / name)
        for version in unsent(run.store, name, home):
            try:
                _upload(run, publisher, version)
            except (BagmillError, OSError) as error:
                _fail(run, str(home / version.path.name), explain(error))
                if isinstance(error, RemoteError):
                    break
        newest = versions_of(run.store, name)[-1:]
        if newest and newest[0] not in unsent(run.store, name, home):
            run.report.uploads[name] = str(home / newest[0].path.name)


def _fail(run: Run, url: str, reason: str) -> None:
    run.report.upload_failures[url] = reason
    run.report.try_again = True  # what mends it happens in the bucket, where the sensor does not look


def _upload(run: Run, publisher: BucketPublisher, version: Version) -> None:
    store, home = run.store, publisher.home
    fresh = Upload(store, version.dataset, version.number, mark_of(version), place_of(home))
    earlier = {each.claim: each for each in uploads_to(store, home)}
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
    with run.progress(f"Uploading {version}", len(lacking)) as advance:
        publisher.send(version, lacking, advance)
    publisher.point_at_latest()
    upload.note("whole")
    if version.path.name in (damage := marked_damage(store)).get(str(home), ()):
        damage[str(home)].remove(version.path.name)
        mark_damage(store, damage)


def doomed(store: Store) -> list[Upload]:
    return [each for each in read_uploads(store) if "doomed" in each.steps and "erased" not in each.steps]


def erase_doomed(store: Store) -> dict[str, Exception]:
    """Returns those that are still there, by URL."""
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
