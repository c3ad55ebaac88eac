"""The viewer's addresses. Nothing in a request ever becomes part of a path."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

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
from bagmill.commands.episode.opened_episode import OpenedEpisode
from bagmill.commands.lineage import Tracer
from bagmill.errors import BagmillError, NotFoundError
from bagmill.model.labels import clean_labels
from bagmill.project.load import Project
from bagmill.store.store import Store
from bagmill.store.versions import Version, dataset_names, find_version, latest_version
from bagmill.viewer import dataset_page, listing
from bagmill.viewer.conditions import Conditions
from bagmill.viewer.episode_page import EpisodePage, pieces_around
from bagmill.viewer.live_catalog import LiveCatalog
from bagmill.viewer.live_project import LiveProject
from bagmill.viewer.review import labeller_of, labels_in, row_of

STATIC = Path(__file__).with_name("static")
_MOST_BODY_BYTES = 64_000
_OPEN_EPISODES = 4
_CAPTURE_ROWS = 200


class _Pictures(BaseModel):
    source: str
    start: int
    count: int = Field(default=1, ge=1)


class _Labels(BaseModel):
    labels: dict[str, bool | int | float | str | list[str] | None]


class _Page(BaseModel):
    page: int = Field(default=1, ge=1, le=10**9)


class Viewer:
    """Each public method answers one address, on a thread."""

    def __init__(self, project: Project, conditions: Conditions) -> None:
        self._project, self._store, self._conditions = LiveProject(project), Store(project.store_path), conditions
        self.catalog = LiveCatalog(self._store)
        self._pages = lru_cache(_OPEN_EPISODES)(lambda episode_id, *keys: EpisodePage(self._open(episode_id)))

    def overview(self, request: Request) -> object:
        catalog = self.catalog.now()
        return {
            "project": self._project.now().root.name,
            "failed": (catalog.captures["status"] == "failed").sum(),
            "kept_out": sorted(self._project.now().checks.kept_out),
            "task": listing.counts(catalog.episodes["task"].drop_nulls()),
            "robot": listing.counts(catalog.episodes["robot"]),
            "flag": listing.counts(listing.flags_of(catalog.episodes)),
            "columns": catalog.episodes.columns[1:],
        }

    def episodes(self, request: Request) -> object:
        table, wanted = self.catalog.now().episodes, listing.Filter.model_validate(dict(request.query_params))
        return listing.page_of(table, listing.matches(table, wanted, self._store, self._conditions), wanted.page)

    def neighbours(self, request: Request) -> object:
        table, wanted = self.catalog.now().episodes, listing.Filter.model_validate(dict(request.query_params))
        ordered = listing.matches(table, wanted, self._store, self._conditions)
        return listing.neighbours(ordered, request.path_params["id"])

    def episode(self, request: Request) -> object:
        catalog = self.catalog.now()
        [row] = plain_rows(row_of(catalog, request.path_params["id"]))
        outline = self._page(request).outline()
        return {"row": row, "pieces": pieces_around(catalog, row), **outline, **self.labels(request)}

    def labels(self, request: Request) -> dict[str, Any]:
        catalog, episode_id = self.catalog.now(), request.path_params["id"]
        history = labeller_of(self._project.now(), self._store, catalog, episode_id).history(episode_id)
        return {"labels": labels_in(plain_rows(row_of(catalog, episode_id))[0]), "history": history}

    def label(self, request: Request) -> object:
        """Label an episode. The answer includes the labels that were replaced, so that the page can undo it."""
        catalog, episode_id = self.catalog.now(), request.path_params["id"]
        labels = clean_labels(_Labels.model_validate_json(request.state.body).labels)
        before = labels_in(plain_rows(row_of(catalog, episode_id))[0])
        labeller_of(self._project.now(), self._store, catalog, episode_id).by_id([episode_id], labels)
        return self.labels(request) | {"replaced": {name: before.get(name) for name in labels}}

    def lineage(self, request: Request) -> object:
        row_of(self.catalog.now(), request.path_params["id"])
        return Tracer(self._store).published_in(request.path_params["id"])

    def numbers(self, request: Request) -> Response:
        return _binary(self._page(request).numbers(request.query_params.get("of", "")))

    def pictures(self, request: Request) -> Response:
        wanted = _Pictures.model_validate(dict(request.query_params))
        return _binary(*self._page(request).pictures(wanted.source, wanted.start, wanted.count))

    def strip(self, request: Request) -> Response:
        path = self._open(request.path_params["id"]).strip()
        return Response(path.read_bytes(), media_type="image/jpeg") if path else Response(status_code=204)

    def datasets(self, request: Request) -> object:
        latest = {name: latest_version(self._store, name) for name in dataset_names(self._store)}
        names = sorted({*latest, *self._project.now().settings.datasets})
        return [dataset_page.summary(version) if (version := latest.get(name)) else {"dataset": name} for name in names]

    def dataset(self, request: Request) -> object:
        return dataset_page.describe(self._store, self._version(request.query_params.get("version", "")))

    def difference(self, request: Request) -> object:
        old, new = (self._version(request.query_params.get(side, "")) for side in ("old", "new"))
        return dataset_page.difference(self._store, old, new)

    def captures(self, request: Request) -> object:
        page = _Page.model_validate(dict(request.query_params)).page
        rows = self.catalog.now().captures
        others = rows.filter(pl.col("status") != "ok").sort(pl.col("status") != "failed", maintain_order=True)
        return {
            "counts": dict(listing.counts(rows["status"])),
            "rows": plain_rows(others.slice((page - 1) * _CAPTURE_ROWS, _CAPTURE_ROWS)),
            "page": page,
            "pages": max(1, -(-len(others) // _CAPTURE_ROWS)),
        }

    def _open(self, episode_id: str) -> OpenedEpisode:
        catalog = self.catalog.now()
        row = row_of(catalog, episode_id).lazy()
        return OpenedEpisode(self._project.now(), self._store, row, catalog.captures.lazy(), episode_id)

    def _page(self, request: Request) -> EpisodePage:
        episode_id = request.path_params["id"]
        key = row_of(self.catalog.now(), episode_id)["episode_key"][0]
        if request.query_params.get("key", key) != key:
            raise BagmillError("A run has converted this episode again since the page was loaded. Reload it.")
        return self._pages(episode_id, key, self._project.now().digest)

    def _version(self, text: str) -> Version:
        if version := find_version(self._store, text):
            return version
        raise NotFoundError(f"{text!r} is no published dataset.")


def application(viewer: Viewer) -> Starlette:
    episode = "/api/episodes/{id}"
    answers: dict[str, Callable[[Request], object]] = {
        "/api/overview": viewer.overview,
        "/api/episodes": viewer.episodes,
        episode: viewer.episode,
        f"{episode}/neighbours": viewer.neighbours,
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
        return _json({"error": str(error)}, 404 if isinstance(error, NotFoundError) else 400)
    return result if isinstance(result, Response) else _json(result)


def _json(value: object, status: int = 200) -> Response:
    return Response(to_json(value, inf_nan_mode="null"), status, media_type="application/json")


def _binary(content: bytes, headers: dict[str, str] | None = None) -> Response:
    return Response(content, headers=headers, media_type="application/octet-stream")
