"""A small project to look at, and `bagmill view` running on it."""

import http.client
import json
import re
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from urllib.parse import urlencode

import numpy as np

import footage
import rig
from lab import Lab, age

HOSTILE = "<img src=x onerror=window.hacked=1>'\"&amp;"


def depth_frame(t):
    """A wall that recedes by a millimetre each millisecond, with no reading at the top left."""
    depth = np.full((32, 48), 1000 + round(t * 1000), "<u2")
    depth[:16, :16] = 0
    return footage.raw("16UC1", depth, (48, 32))


def make_lab(root):
    """Four captures of `arm`, one of them broken; and one of `rich`, with JPEG, H.264 and depth."""
    lab = Lab(root, formats=["hdf5"])
    lab.dataset["where"] = "robot = 'arm'"
    lab.record("a.mcap", {"task": "pick", "success": "true"}, silent={"/top/image": (1.0, 1.02)})
    lab.record("b.mcap", {"task": "pick"}, camera_clock=None, seconds=2.5)
    lab.record(f"{HOSTILE}.mcap", {"task": HOSTILE, "success": "false", "operator": HOSTILE, HOSTILE: HOSTILE})
    (broken := lab.source / f"broken {HOSTILE}.mcap").write_text("<b>not a recording</b>")
    age(broken)
    lab.settings["robots"]["rich"] = {"source": "rich", "profile": "rich"}
    lab.settings["profiles"]["rich"] = rig.profile(("top", "wrist"), depth={"range": {"topic": "/depth"}})
    video = footage.video(footage.packets("h264", b_frames=2), "h264", topic="/wrist/image")
    stills = footage.stills(lambda t: rig.Rig().frame(rig.picture_at(t)))
    footage.record(root / "rich/r.mcap", stills, video, footage.stills(depth_frame, "/depth"))
    lab.stages()
    return lab


def ids_of(lab):
    """Each episode's ID, by the first letter of its capture's name."""
    return {name[0]: each for name, each in lab.episodes().select("capture_name", "episode_id").iter_rows()}


def true_times(lab, episode_id):
    """The rig's pictures show when they were taken, and the first of an episode is in phase with its steps."""
    [row] = lab.episodes().filter(episode_id=episode_id).to_dicts()
    return (row["start_ns"] - rig.MARCH) % (3600 * rig.SECOND) / rig.SECOND + np.arange(row["steps"]) / 30


class Server:
    def __init__(self, url):
        self.url, self.port = url, int(url.rpartition(":")[2])

    def ask(self, path, body=None, headers=None, **query):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            kind = {} if body is None else {"Content-Type": "application/json"}
            method, target = "GET" if body is None else "POST", path + (f"?{urlencode(query)}" if query else "")
            connection.request(method, target, body and json.dumps(body), kind | (headers or {}))
            response = connection.getresponse()
            response.content = response.read()
            return response

    def json(self, path, body=None, status=200, **query):
        response = self.ask(f"/api/{path}", body, **query)
        assert response.status == status, response.content
        return json.loads(response.content)

    def captures(self):
        """Every row of the page Captures, from a status that is worked out now."""
        first = self.json("captures", fresh="true")
        assert first["error"] is None
        others = (self.json("captures", page=page) for page in range(2, first["pages"] + 1))
        return [row for answer in (first, *others) for row in answer["rows"]]

    def datasets(self):
        """Every row of the page Datasets by its name, likewise."""
        answer = self.json("datasets", fresh="true")
        assert answer["error"] is None
        return {row["dataset"]: row for row in answer["rows"]}


class Seen:
    """What the viewer shows of a project now, once it is checked that `status` says the same."""

    def __init__(self, lab, server):
        self.status = status = lab.mill.status()
        self.rows, self.summary = server.captures(), server.json("status")
        self.datasets = {row["dataset"]: row for row in server.json("datasets")["rows"]}
        assert [(f"{row['robot']}/{row['capture_name']}", row["state"], row["reason"]) for row in self.rows] == [
            (capture.title, capture.state, capture.reason) for capture in status.captures
        ]
        shown = {name: row["status"] for name, row in self.datasets.items() if row["is_in_project"]}
        assert {name: (state["state"], state["reason"], state["version"]) for name, state in shown.items()} == {
            name: (state.state, state.reason, state.version) for name, state in status.dataset_states.items()
        }
        assert self.summary["uploads"] == [vars(upload) for upload in status.uploads]
        for name in ("up_to_date", "converted", "unreachable", "refused_workers", "stopped"):
            assert self.summary[name] == getattr(status, name), name

    @property
    def captures(self):
        """The state of each capture or file that is not simply converted, by its name."""
        return {row["capture_name"]: row["state"] for row in self.rows}

    def reason(self, capture_name):
        return next(row["reason"] for row in self.rows if row["capture_name"] == capture_name)

    def dataset(self, name="all"):
        """Its state, and the reason."""
        return self.datasets[name]["status"]["state"], self.datasets[name]["status"]["reason"]


@contextmanager
def serving(root, port=0):
    words = [sys.executable, "-m", "bagmill", "view", "--port", str(port)]
    with subprocess.Popen(words, cwd=root, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0])
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
