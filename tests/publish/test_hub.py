"""`publish: hf://` with the real client, against a stand-in for the hub on loopback."""

import json
import subprocess

import polars as pl
import pytest

import official
import rig
from bagmill.errors import ProjectError
from hub_stand_in import TOKEN, RefusalError
from lab import Lab

slow = pytest.mark.slow
pytestmark = pytest.mark.filterwarnings("ignore:Use 'content=")  # of the client's own code


@pytest.fixture
def lab(tmp_path, hub):
    lab = Lab(tmp_path / "project", rig.profile() | {"cameras": {}}, formats=["lerobot"])
    lab.dataset["publish"] = "hf://me/pick"
    add(lab, "a")
    return lab


def add(lab, name, **labels):
    lab.record(f"{name}.mcap")
    (lab.source / f"{name}.json").write_text(json.dumps({"task": f"task {name}", "operator": "Zelda"} | labels))


def local(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sent(repo, revision="v3.0"):
    own = (".gitattributes", "bagmill-upload.json", "LICENSE")
    return {name: content for name, content in repo.files(revision).items() if name not in own}


def failure(lab):
    [reason] = lab.stages().upload_failures.values()
    return reason


def test_a_version_is_one_private_commit_of_what_changed_and_the_tag_follows(lab, hub):
    lab.dataset["formats"] = {"lerobot": {"version": "v2.1"}}
    assert lab.stages().uploads == {"all": "hf://me/pick"}
    repo, first = hub.repos["me/pick"], local(lab.latest() / "lerobot")
    assert (repo.private, len(repo.commits), sent(repo, "v2.1")) == (True, 2, first)

    repo.add(repo.files() | {"LICENSE": b"theirs"})
    hub.received.clear()
    add(lab, "b")
    assert lab.stages().ok
    second = local(lab.latest() / "lerobot")
    assert (len(repo.commits), sent(repo, "v2.1"), sent(repo, "bagmill-v1")) == (4, second, first)
    assert first["data/chunk-000/episode_000000.parquet"] in second.values()
    assert set(hub.received) - {repo.files()["bagmill-upload.json"]} == set(second.values()) - set(first.values())

    lab.dataset["formats"] = ["lerobot"]
    assert lab.stages().ok
    assert (sent(repo), repo.files()["LICENSE"]) == (local(lab.latest() / "lerobot"), b"theirs")
    hub.requests.clear()
    assert lab.stages().ok
    assert hub.requests == []


def test_a_public_repository_gets_nothing_until_the_dataset_says_so_and_then_no_names(lab, hub):
    repo = hub.create("me/pick", private=False, files={"README.md": b"my card"})
    assert "is public, so nothing is sent" in failure(lab)
    assert (hub.received, len(repo.commits)) == ([], 1)
    lab.dataset["private"] = False
    assert lab.stages().ok
    assert [episode["task"] for episode in json.loads(repo.files()["meta/bagmill.json"])["episodes"]] == ["task a"]
    assert not any(b"Zelda" in content for content in hub.received)
    assert repo.files()["README.md"] == b"my card"


@slow
def test_a_repository_that_is_made_public_during_an_upload_gets_no_commit(lab, hub):
    repo = hub.create("me/pick", private=True)
    hub.on_request = lambda method, path: setattr(repo, "private", repo.private and method != "PUT")
    assert "is public" in failure(lab)
    assert len(repo.commits) == 1


@slow
@pytest.mark.parametrize("name", ["meta/info.json", "data/chunk-007/file-000.parquet"])
def test_files_of_others_are_neither_replaced_nor_trained_on(lab, hub, name):
    repo = hub.create("me/pick", private=True, files={name: b"theirs"})
    assert name in failure(lab)
    assert len(repo.commits) == 1


@slow
def test_another_stores_repository_is_refused(lab, hub, tmp_path):
    lab.stages()
    other = Lab(tmp_path / "other", lab.profile, formats=["lerobot"])
    other.dataset["publish"] = "hf://datasets/me/pick"
    add(other, "b")
    assert "two stores must not mix" in failure(other)


@slow
def test_an_upload_that_breaks_between_commits_leaves_the_tag_and_is_finished(lab, hub, monkeypatch):
    lab.stages()
    repo, first = hub.repos["me/pick"], local(lab.latest() / "lerobot")
    monkeypatch.setattr("bagmill.publish.hub.MOST_IN_A_COMMIT", 3)

    def refuse(method, path):
        if "/commit/" in path and len(repo.commits) == 3:
            raise RefusalError(503, "")

    hub.on_request = refuse
    add(lab, "b")
    assert lab.stages().try_again
    assert sent(repo) == first
    assert "still lacks v2" in lab.mill.status().datasets["all"]
    hub.on_request = lambda *_: None
    assert lab.stages().ok
    assert sent(repo) == local(lab.latest() / "lerobot")

    assert lab.mill.verify().faults == []
    repo.add({name: content for name, content in repo.files().items() if name != "meta/stats.json"})
    assert [fault.path for fault in lab.mill.verify().faults] == ["hf://me/pick/v2/meta/stats.json"]
    assert lab.stages().ok
    assert sent(repo, "main") == sent(repo) == local(lab.latest() / "lerobot")


@slow
@pytest.mark.parametrize("is_in_newest", [True, False])
def test_forget_erases_the_history_and_the_other_episodes_stay(lab, hub, is_in_newest):
    lab.stages()
    add(lab, "secret")
    lab.stages()
    repo, table = hub.repos["me/pick"], (lab.latest() / "lerobot/data/chunk-000/file-000.parquet").read_bytes()
    repo.add(repo.files() | {"LICENSE": b"theirs"})
    if not is_in_newest:
        lab.dataset["where"] = "task = 'task a'"
        lab.stages()
    erasure = lab.mill.forget("secret.mcap", lambda _: True)
    assert (erasure.hubs, erasure.left) == (["hf://me/pick"], {})
    assert not any(b"task secret" in content or content == table for content in repo.reachable())
    assert ("v3.0" in repo.tags) != is_in_newest
    assert lab.stages().ok
    assert (sent(repo), repo.files()["LICENSE"]) == (local(lab.latest() / "lerobot"), b"theirs")


@slow
def test_no_token_reaches_a_message_or_the_store(lab, hub, monkeypatch):
    wrong = "hf_aWrongToken0123456789"
    monkeypatch.setenv("HF_TOKEN", wrong)
    done = lab.command("run", code=1)
    assert "hf auth login" in done.stderr
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    lab.dataset["formats"] = {"lerobot": {"license": "my-own"}}
    reason = failure(lab)
    assert "Give `license`" in reason
    texts = [(done.stdout + done.stderr + reason).encode(), *local(lab.store).values()]
    assert not any(token.encode() in text for text in texts for token in (wrong, TOKEN))


@slow
def test_a_version_with_no_lerobot_set_is_sent_as_it_is(lab, hub):
    lab.dataset["formats"] = ["hdf5"]
    assert lab.stages().ok
    assert sent(hub.repos["me/pick"], "bagmill-v1") == local(lab.latest())


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"publish": "hf://pick"}, "hf://OWNER/NAME"),
        ({"publish": "hf://me/pick/more"}, "hf://OWNER/NAME"),
        ({"publish": "hf://hf_secret@me/pick"}, "HF_TOKEN"),
        ({"publish": "s3://fleet", "private": False}, "only `publish: hf"),
        ({"publish": "hf://me/Twin"}, "a repository of its own"),
        ({"formats": {"lerobot": {"license": "CC BY 4.0"}}}, "cc-by-4.0"),
    ],
)
def test_wrong_settings_are_refused(tmp_path, settings, problem):
    lab = Lab(tmp_path)
    lab.dataset.update(settings)
    lab.settings["datasets"]["twin"] = {"formats": ["lerobot"], "publish": "hf://me/twin"}
    with pytest.raises(ProjectError, match=problem) as raised:
        lab.mill.settings()
    assert "hf_secret" not in str(raised.value)


@pytest.mark.readers
def test_lerobot_loads_the_training_episodes_of_each_version_from_the_hub(tmp_path, hub):
    lab = Lab(tmp_path / "project")
    lab.dataset.update(formats={"lerobot": {"robot_type": "so101"}}, publish="hf://me/pick", valid={"where": "held"})
    add(lab, "a", held=False)
    add(lab, "b", held=True)
    assert lab.stages().ok
    add(lab, "c", held=False)
    assert lab.stages().ok
    assert "valid/meta/info.json" in hub.repos["me/pick"].files()
    words = [official.python_of("lerobot_v3"), "-B", official.SCRIPTS / "read_lerobot_hub.py", "me/pick", "bagmill-v1"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    newest, first = json.loads(done.stdout.splitlines()[-1])
    steps = lab.manifest().filter(split="train")["steps"]
    assert (newest["episodes"], newest["steps"], newest["task"]) == (2, steps.sum(), "task c")
    assert (first["episodes"], first["steps"], first["task"]) == (1, steps[0], "task a")
    states = pl.read_parquet(lab.latest() / "lerobot/data/chunk-000/file-000.parquet")["observation.state"]
    assert (newest["state"], newest["robot_type"]) == (states[-1].to_list(), "so101")
    assert len(newest["pictures"]) == len(lab.profile["cameras"])
