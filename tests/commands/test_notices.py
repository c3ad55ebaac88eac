"""A webhook on loopback hears of each trouble once."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import dagster as dg
import pytest

import rig
from bagmill.assets.names import Names
from bagmill.commands.notify import notices
from bagmill.errors import BagmillError, ProjectError
from bagmill.pipelines.definitions import definitions_for
from bagmill.pipelines.instance import open_instance
from bagmill.pipelines.notifying import troubles_sensor
from bagmill.store.store import Store
from lab import Lab, age

SECRET = "/hooks/s3cr3t"


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.posts += [body] if self.server.status == 200 and self.path == SECRET else []
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.posts, server.status, server.url = [], 200, f"http://127.0.0.1:{server.server_port}{SECRET}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def lab(tmp_path, hook):
    return Lab(tmp_path / "fleet", rig.profile(cameras=()), ["hdf5"], notify=hook.url)


def heard(hook):
    posts, hook.posts = hook.posts, []
    return [(each["kind"], each["subject"]) for post in posts for each in post["events"]]


def tick(lab):
    lab.save()
    with open_instance(Store(lab.store)) as instance:
        troubles_sensor(Names(), lab.root)(dg.build_sensor_context(instance=instance))


@pytest.mark.slow
def test_a_failed_capture_is_told_once_and_later_if_the_webhook_is_away(lab, hook, caplog):
    (lab.source / "<!channel> @all.mcap").write_text("junk")
    age(lab.source / "<!channel> @all.mcap")
    hook.status = 503
    lab.run()
    assert "it answered 503" in caplog.text
    hook.status = 200
    lab.run()
    [post] = hook.posts
    assert "&lt;!channel&gt; @\u200ball.mcap failed" in post["text"]
    assert heard(hook) == [("capture_failed", "arm/<!channel> @all.mcap")]
    assert SECRET not in caplog.text
    assert not [each for each in lab.store.rglob("*") if each.is_file() and SECRET.encode() in each.read_bytes()]


@pytest.mark.slow
def test_a_robot_is_told_of_once_for_each_silence_and_so_is_a_broken_project(lab, hook, monkeypatch):
    lab.settings["notify"] = {"url_env": "HOOK", "quiet_after_s": 3600}
    monkeypatch.setenv("HOOK", hook.url)
    for name in ("a.mcap", "b.mcap"):
        lab.record(name)
        lab.run()
        assert heard(hook) == []
        with monkeypatch.context() as patch:
            patch.setattr("bagmill.commands.notify.time", type("Later", (), {"time": lambda: time.time() + 4000}))
            tick(lab), tick(lab)
        assert heard(hook) == [("robot_quiet", "arm")]
    lab.settings["robotz"] = {}
    tick(lab), tick(lab)
    assert "Did you mean 'robots'" in hook.posts[0]["text"]
    assert heard(hook) == [("project_broken", "fleet")]


@pytest.mark.slow
def test_failed_runs_are_told_from_the_command_line_and_from_the_daemon(lab, hook):
    lab.record("a.mcap")
    Store(lab.store).create()
    (lab.store / "catalog").write_text("in the way")
    with pytest.raises(BagmillError):
        lab.run()
    tick(lab)
    assert heard(hook) == [("run_failed", "fleet")]
    with open_instance(Store(lab.store)) as instance:
        job = definitions_for(lab.root).resolve_job_def("update")
        assert not job.execute_in_process(instance=instance, raise_on_error=False).success
    tick(lab), tick(lab)
    assert "catalog" in hook.posts[0]["text"]
    assert heard(hook) == [("run_failed", "fleet")]


def test_a_trouble_is_not_told_again_for_its_figures(lab, hook):
    Store(lab.store).create()
    for reason in (f"scratch/{'a1' * 16} has 1.5 GB", f"scratch/{'2b' * 16} has 980.1 MB", "it is something else"):
        with notices(lab.root) as told:
            told.note("dataset_failed", {"all": reason})
    assert [post["events"][0]["reason"][-4:] for post in hook.posts] == ["5 GB", "else"]


@pytest.mark.slow
def test_a_malformed_address_fails_no_run(lab, monkeypatch, caplog):
    lab.settings["notify"] = {"url_env": "HOOK"}
    monkeypatch.setenv("NO_PROXY", "*")
    monkeypatch.setenv("HOOK", f"http://127.0.0..1{SECRET}")
    age(rig.write(lab.source / "a.mcap", []))
    assert list(lab.run().failures) == ["arm/a.mcap"]
    assert "webhook was not told" in caplog.text
    assert SECRET not in caplog.text


@pytest.mark.parametrize("notify", [f"chat.invalid{SECRET}", [f"https://chat.invalid{SECRET}"], {"quiet_after_s": 5}])
def test_a_wrong_webhook_is_explained_without_its_url(lab, notify):
    lab.settings["notify"] = notify
    with pytest.raises(ProjectError, match="notify") as caught:
        lab.run()
    assert SECRET not in str(caught.value)
