"""A stand-in for the Hugging Face hub on loopback: the calls that huggingface_hub makes, with Git LFS and no Xet."""

import base64
import hashlib
import importlib
import json
import os
import re
import threading
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

TOKEN = "hf_theStandInsOwnToken0123456789"
_LARGE = (".parquet", ".mp4", ".hdf5")
_LICENCES = ("mit", "cc-by-4.0", "apache-2.0")


def _sha256(content):
    return hashlib.sha256(content).hexdigest()


def _blob_id(content):
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


class RefusalError(Exception):
    """Its arguments are the status and the hub's error code."""


@dataclass
class Repo:
    private: bool
    commits: dict = field(default_factory=dict)  # by ID, oldest first: each file's content by its path
    tags: dict = field(default_factory=dict)
    large: dict = field(default_factory=dict)  # by hash

    def add(self, files):
        self.commits[commit := uuid.uuid4().hex + "0" * 8] = files
        return commit

    def resolve(self, revision="main"):
        commit = [*self.commits][-1] if revision == "main" else self.tags.get(revision, revision)
        if commit not in self.commits:
            raise RefusalError(404, "RevisionNotFound")
        return commit

    def files(self, revision="main"):
        return dict(self.commits[self.resolve(revision)])

    def reachable(self):
        """Every file's content that the main branch's history, a tag or the large files still have."""
        ids = [*self.commits]
        first = min(ids.index(commit) for commit in (*self.tags.values(), self.first or ids[0]))
        return [*self.large.values(), *(content for commit in ids[first:] for content in self.commits[commit].values())]

    first: str = ""  # where the main branch begins, after a squash


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.repos, self.requests = f"http://127.0.0.1:{self.server_port}", {}, []
        self.received = []  # the content of each file that was sent
        self.on_request = lambda method, path: None  # may raise RefusalError
        self._names = {}  # of the large files, by hash

    def create(self, name, *, private, files=()):
        self.repos[name] = repo = Repo(private)
        repo.add({".gitattributes": b"*.parquet filter=lfs\n", **dict(files)})
        return repo

    def answer(self, method, path, body, has_token):
        self.requests.append((method, path))
        self.on_request(method, path)
        if path == "/api/validate-yaml":
            licence = re.search(r'^license: "(.*)"$', json.loads(body)["content"], re.MULTILINE)
            if licence and licence[1] not in _LICENCES:
                raise RefusalError(400, "")
            return {}
        if match := re.fullmatch(r"/large/(.+)/(\w+)", path):
            assert _sha256(body) == match[2]
            self.repos[match[1]].large[match[2]] = body
            self.received.append(body)
            return {}
        if method != "GET" and method != "HEAD" and not has_token:
            raise RefusalError(401, "")
        if path == "/api/repos/create":
            asked = json.loads(body)
            name = f"{asked['organization']}/{asked['name']}"
            if name not in self.repos:
                self.create(name, private=asked.get("private") or asked.get("visibility") == "private")
            return {"url": f"{self.url}/datasets/{name}"}
        match = re.fullmatch(r"(?:/api)?/datasets/([^/]+/[^/]+?)(?:\.git)?(?:/([^/]+)(?:/(.*))?)?", path)
        if not match or match[1] not in self.repos or (self.repos[match[1]].private and not has_token):
            raise RefusalError(404, "RepoNotFound")
        call = getattr(self, f"_{(match[2] or 'revision').replace('-', '_')}")
        return call(match[1], self.repos[match[1]], match[3] or "main", None if method == "DELETE" else body)

    def _revision(self, name, repo, revision, body):
        siblings = [{"rfilename": path} for path in repo.files(revision)]
        return {"id": name, "sha": repo.resolve(revision), "private": repo.private, "siblings": siblings}

    def _tree(self, name, repo, revision, body):
        return [
            {"type": "file", "path": path, "size": len(content), "oid": _blob_id(content)}
            | (
                {"lfs": {"oid": _sha256(content), "size": len(content), "pointerSize": 130}}
                if path.endswith(_LARGE)
                else {}
            )
            for path, content in repo.files(revision).items()
        ]

    def _resolve(self, name, repo, rest, body):
        revision, _, path = rest.partition("/")
        if path not in (files := repo.files(revision)):
            raise RefusalError(404, "EntryNotFound")
        etag = _sha256(files[path]) if path.endswith(_LARGE) else _blob_id(files[path])
        return files[path], {"X-Repo-Commit": repo.resolve(revision), "ETag": f'"{etag}"'}

    def _preupload(self, name, repo, revision, body):
        paths = [file["path"] for file in json.loads(body)["files"]]
        modes = {path: "lfs" if path.endswith(_LARGE) else "regular" for path in paths}
        return {"files": [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in modes.items()]}

    def _info(self, name, repo, rest, body):
        objects = json.loads(body)["objects"]
        for item in (item for item in objects if item["oid"] not in repo.large):
            item["actions"] = {"upload": {"href": f"{self.url}/large/{name}/{item['oid']}"}}
        return {"objects": objects}

    def _commit(self, name, repo, revision, body):
        files = repo.files()
        for kind, item in ((line["key"], line["value"]) for line in map(json.loads, body.splitlines())):
            if kind == "header" and item.get("parentCommit", repo.resolve()) != repo.resolve():
                raise RefusalError(412, "")
            if kind == "file":
                files[item["path"]] = base64.b64decode(item["content"])
                self.received.append(files[item["path"]])
            elif kind == "lfsFile":
                files[item["path"]], self._names[item["oid"]] = repo.large[item["oid"]], item["path"]
            elif kind == "deletedFile" and files.pop(item["path"], None) is None:
                raise RefusalError(404, "EntryNotFound")
        commit = repo.add(files)
        return {"commitOid": commit, "commitUrl": f"{self.url}/datasets/{name}/commit/{commit}"}

    def _refs(self, name, repo, revision, body):
        def refs(commits):
            return [{"name": ref, "ref": f"refs/{ref}", "targetCommit": commit} for ref, commit in commits.items()]

        return {"branches": refs({"main": repo.resolve()}), "converts": [], "tags": refs(repo.tags)}

    def _tag(self, name, repo, revision, body):
        if body is None:
            del repo.tags[revision]
        elif (tag := json.loads(body)["tag"]) in repo.tags:
            raise RefusalError(409, "")
        else:
            repo.tags[tag] = repo.resolve(revision)
        return {}

    def _super_squash(self, name, repo, revision, body):
        repo.first = repo.add(repo.files())
        return {}

    def _lfs_files(self, name, repo, rest, body):
        for oid in json.loads(body)["deletions"]["sha"] if rest == "batch" else ():
            del repo.large[oid]
        fixed = {"oid": "0" * 40, "pushedAt": "2026-03-01T00:00:00.000Z", "size": 1}
        return [fixed | {"fileOid": oid, "filename": self._names[oid]} for oid in repo.large if oid in self._names]


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body, status = self.rfile.read(int(self.headers.get("Content-Length", 0))), 200
        given = self.headers.get("Authorization")
        try:
            answer = self.server.answer(
                self.command, unquote(self.path.partition("?")[0]), body, given == f"Bearer {TOKEN}"
            )
        except RefusalError as refusal:
            # As a careless server might, it repeats the token.
            status, said = refusal.args[0], f"refused {given}"
            answer = (
                json.dumps({"error": said, "errors": []}).encode(),
                {"X-Error-Code": refusal.args[1], "X-Error-Message": said},
            )
        content, headers = answer if isinstance(answer, tuple) else (json.dumps(answer).encode(), {})
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content * (self.command != "HEAD"))

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = _serve

    def log_message(self, *_):
        pass


@contextmanager
def serving(home):
    """Aims the client of this process, and of its children, at a new stand-in."""
    with Hub() as hub, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING")) or "PROXY" in name.upper()]:
            patch.delenv(name)
        own = {"ENDPOINT": hub.url, "TOKEN": TOKEN, "HOME": home, "HUB_DISABLE_XET": 1, "HUB_DISABLE_TELEMETRY": 1}
        for name, value in own.items():
            patch.setenv(f"HF_{name}", str(value))
        constants = _reloaded_constants()
        assert hub.url == constants.ENDPOINT
        assert constants.HUGGINGFACE_CO_URL_TEMPLATE.startswith(hub.url)
        try:
            yield hub
        finally:
            hub.shutdown()
            patch.undo()
            _reloaded_constants()


def _reloaded_constants():
    """The client reads its variables once, when it is imported."""
    return importlib.reload(importlib.import_module("huggingface_hub.constants"))
