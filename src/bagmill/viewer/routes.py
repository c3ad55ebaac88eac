"""The viewer's addresses. Nothing in a request ever becomes part of a path."""

import threading
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import polars as pl
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from bagmill.catalog.query import plain_rows
from bagmill.catalog.tables import labels_of
from bagmill.commands.episode.opened_episode import OpenedEpisode
from bagmill.commands.lineage import Tracer
from bagmill.errors import BagmillError, NotFoundError
from bagmill.project.load import Project
from bagmill.store.keys import key_of
from bagmill.store.store import Store
from bagmill.store.versions import Version, dataset_names, find_version, versions_of
from bagmill.viewer import dataset_page, listing, status_pages
from bagmill.viewer.conditions import Conditions
from bagmill.viewer.episode_page import EpisodePage, OpenPages, pieces_around
from bagmill.viewer.live_catalog import LiveCatalog, Snapshot
from bagmill.viewer.live_project import LiveProject
from bagmill.viewer.live_status import KnownStatus, LiveStatus
from bagmill.viewer.membership import memberships
from bagmill.viewer.published_episodes import Manifests, Shown, shown_of
from bagmill.viewer.review import Change, OutdatedError, Review, row_of

STATIC = Path(__file__).with_name("static")
_MOST_BODY_BYTES = 64_000
_OPEN_EPISODES = 4
_DIFFERENCES = 16
_STATUSES: dict[type, int] = {NotFoundError: 404, OutdatedError: 409}


class _Pictures(BaseModel):
    source: str
    start: int
    count: int = Field(default=1, ge=1)


class _Asked(BaseModel):
    fresh: bool = False  # list the sources and read the store anew, and wait for that
    state: str | None = None
    page: int = Field(default=1, ge=1, le=10**9)


class Viewer:
    """Each public method answers one address, on a thread."""

    def __init__(self, project: Project, conditions: Conditions, status: LiveStatus) -> None:
        self._project, self._conditions, self._status = LiveProject(project), conditions, status
        self._catalog_in = lru_cache(1)(lambda path: LiveCatalog(Store(path), self._project.now))
        self._labelling = threading.Lock()
        self._manifests, self._pages = Manifests(), OpenPages(_OPEN_EPISODES)
        self._differences = lru_cache(_DIFFERENCES)(lambda old, new, *_: dataset_page.difference(self._store, old, new))

    @property
    def catalog(self) -> LiveCatalog:
        """Of the store that the project file names now."""
        return self._catalog_in(self._project.now().store_path)

    @property
    def _store(self) -> Store:
        return self.catalog.store

    def overview(self, request: Request) -> object:
        project, table = self._project.now(), self._table(request)
        return {"project": project.root.name, "kept_out": sorted(project.checks.kept_out), **listing.choices(table)}

    def status(self, request: Request) -> object:
        """Pages ask for this every few seconds, and are drawn again when one of its `stamps` has changed."""
        known = self._status.now(fresh=_asked(request).fresh)
        return status_pages.summary(known) | {"stamps": self._stamps(known)}

    def datasets(self, request: Request) -> object:
        known = self._status.now(fresh=_asked(request).fresh)
        return {"stamps": self._stamps(known)} | status_pages.datasets(known, self._project.now(), self._store)

    def captures(self, request: Request) -> object:
        known = self._status.now(fresh=(asked := _asked(request)).fresh)
        return {"stamps": self._stamps(known)} | status_pages.captures(known, asked.state, asked.page)

    def episodes(self, request: Request) -> object:
        stamp = self._catalog_stamp()
        table, wanted = self._table(request), listing.Filter.model_validate(dict(request.query_params))
        page = listing.page_of(table, listing.matches(table, wanted, self._conditions), wanted)
        return page | {"stamps": {"catalog": stamp}}

    def neighbours(self, request: Request) -> object:
        table, wanted = self._table(request), listing.Filter.model_validate(dict(request.query_params))
        around = listing.neighbours(listing.matches(table, wanted, self._conditions), request.path_params["id"])
        return around | {"run": key_of(self.catalog.now().signature)}

    def episode(self, request: Request) -> object:
        stamp, catalog = self._catalog_stamp(), self.catalog.now()
        shown = self._shown(request, catalog)
        [row], published = plain_rows(shown.row), shown.published or {}
        return {
            "stamp": stamp,
            "run": key_of(catalog.signature),
            "settings": self._project.now().digest,
            "row": row,
            "is_todays": shown.episodes is catalog.episodes,
            "pieces": pieces_around(shown.episodes, row),
            "published": shown.published,
            **(self._page_of(shown).outline() if published.get("plays", True) else {}),
            **(self._review(request, catalog).state() or {"labels": labels_of(row), "history": None}),
        }

    def label(self, request: Request) -> object:
        """Store a change, and answer with the episode's labels."""
        change = Change.model_validate_json(request.state.body)
        with self._labelling:  # a change that is sent again may arrive while it is still being stored
            notes = self._review(request, self.catalog.now()).store(change)
        return self._review(request, self.catalog.now()).state() | {"notes": notes}

    def memberships(self, request: Request) -> object:
        [row], findings = plain_rows(row_of(self.catalog.now(), request.path_params["id"])), self._status.now().findings
        planned, states = (findings.memberships, findings.summary["dataset_states"]) if findings else (None, {})
        return memberships(self._project.now(), self._store, row, planned, states)

    def lineage(self, request: Request) -> object:
        self._shown(request)
        return Tracer(self._store).published_in(request.path_params["id"])

    def numbers(self, request: Request) -> Response:
        return _binary(self._page(request).numbers(request.query_params.get("of", "")))

    def pictures(self, request: Request) -> Response:
        wanted = _Pictures.model_validate(dict(request.query_params))
        return _binary(*self._page(request).pictures(wanted.source, wanted.start, wanted.count))

    def strip(self, request: Request) -> Response:
        shown = self._shown(request)
        path = None if shown.published and not shown.published["plays"] else self._open(shown).strip()
        return Response(path.read_bytes(), media_type="image/jpeg") if path else Response(status_code=204)

    def dataset(self, request: Request) -> object:
        return dataset_page.describe(self._store, self._version(request.query_params.get("version", "")))

    def difference(self, request: Request) -> object:
        old, new = (self._version(request.query_params.get(side, "")) for side in ("old", "new"))
        # A page asks again whenever it is drawn again. The times tell versions from those of a store made anew.
        return self._differences(old, new, old.settings["published_at"], new.settings["published_at"])

    def _stamps(self, known: KnownStatus) -> dict[str, str]:
        store = self._store
        versions = [[version.number for version in versions_of(store, name)] for name in dataset_names(store)]
        return {
            "status": key_of(known.revision, self._project.now().digest, versions),
            "catalog": self._catalog_stamp(),
        }

    def _catalog_stamp(self) -> str:
        return key_of(self._project.now().digest, self.catalog.stamp())

    def _table(self, request: Request) -> pl.DataFrame:
        """The catalog, or the manifest of the version that `dataset` names."""
        catalog, name = self.catalog.now(), request.query_params.get("dataset")
        return self._manifests.of(self._version(name), catalog) if name else catalog.episodes

    def _review(self, request: Request, catalog: Snapshot) -> Review:
        return Review(self._project.now(), self._store, catalog, request.path_params["id"])

    def _shown(self, request: Request, catalog: Snapshot | None = None) -> Shown:
        catalog, episode_id = catalog or self.catalog.now(), request.path_params["id"]
        if name := request.query_params.get("dataset"):
            manifest = self._manifests.of(version := self._version(name), catalog)
            if (place := manifest["episode_id"].index_of(episode_id)) is not None:
                return shown_of(self._store, version, manifest, place, catalog)
        return Shown(catalog.episodes, row_of(catalog, episode_id), catalog.captures)

    def _open(self, shown: Shown) -> OpenedEpisode:
        project, episode_id = self._project.now(), shown.row["episode_id"][0]
        return OpenedEpisode(project, self._store, shown.row.lazy(), shown.captures.lazy(), episode_id)

    def _page(self, request: Request) -> EpisodePage:
        shown = self._shown(request)
        key = shown.row["episode_key"][0]
        if request.query_params.get("key", key) != key:
            raise OutdatedError("A run has converted this episode again. The page follows in a moment.")
        return self._page_of(shown)

    def _page_of(self, shown: Shown) -> EpisodePage:
        # An episode keeps its key when a cut elsewhere in its capture has the capture converted again.
        conversion = shown.captures.filter(capture_id=shown.row["capture_id"][0])["key"].first()
        identity = shown.row["episode_key"][0], conversion, self._project.now().digest
        return self._pages.get(identity, lambda: EpisodePage(self._open(shown)))

    def _version(self, text: str) -> Version:
        if version := find_version(self._store, text):
            return version
        raise NotFoundError(f"{text!r} is no published dataset.")


def _asked(request: Request) -> _Asked:
    return _Asked.model_validate(dict(request.query_params))


def application(viewer: Viewer) -> Starlette:
    episode = "/api/episodes/{id}"
    answers: dict[str, Callable[[Request], object]] = {
        "/api/overview": viewer.overview,
        "/api/status": viewer.status,
        "/api/episodes": viewer.episodes,
        episode: viewer.episode,
        f"{episode}/neighbours": viewer.neighbours,
        f"{episode}/datasets": viewer.memberships,
        f"{episode}/lineage": viewer.lineage,
        f"{episode}/numbers": viewer.numbers,
        f"{episode}/pictures": viewer.pictures,
        f"{episode}/strip": viewer.strip,
        "/api/datasets": viewer.datasets,
        "/api/dataset": viewer.dataset,
        "/api/difference": viewer.difference,
        "/api/captures": viewer.captures,
    }

    async def label(request: Request) -> Response:
        request.state.body = b""
        async for part in request.stream():
            request.state.body += part
            if len(request.state.body) > _MOST_BODY_BYTES:
                return _json({"error": f"Labels may have {_MOST_BODY_BYTES:,} bytes at most."}, 413)
        return await run_in_threadpool(_answer, viewer.label, request)

    return Starlette(
        routes=[
            Route("/", lambda _: FileResponse(STATIC / "index.html")),
            *(Route(path, partial(_answer, answer)) for path, answer in answers.items()),
            Route(f"{episode}/labels", label, methods=["POST"]),
            Mount("/static", StaticFiles(directory=STATIC)),
        ]
    )


def _answer(answer: Callable[[Request], object], request: Request) -> Response:
    try:
        result = answer(request)
    except ValidationError as error:
        problem = error.errors()[0]
        return _json({"error": f"{'.'.join(map(str, problem['loc'][:2])) or 'The request'}: {problem['msg']}."}, 400)
    except (BagmillError, OSError) as error:
        return _json({"error": str(error)}, _STATUSES.get(type(error), 400))
    return result if isinstance(result, Response) else _json(result)


def _json(value: object, status: int = 200) -> Response:
    return Response(to_json(value, inf_nan_mode="null"), status, media_type="application/json")


def _binary(content: bytes, headers: dict[str, str] | None = None) -> Response:
    return Response(content, headers=headers, media_type="application/octet-stream")
