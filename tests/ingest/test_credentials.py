"""Credentials never become labels."""

import json

import h5py
import pytest

import rig
import stored
from bagmill.errors import LabelError
from bagmill.model.credentials import holds_credential, masked, without_credentials
from bagmill.model.labels import clean_labels
from bagmill.overview.capture import take_overview
from bagmill.store.records import LabelEntry, Records, Sidecar, add_labels, now
from bagmill.store.store import Store
from lab import Lab

PLANTED = "pl4nted9Qx7Zk2Lm8Vw3"
# In parts, so that no scanner takes this file for a leak.
TOKENS = [start + PLANTED * 2 for start in ("hf_", "ghp_", "sk-", "xoxb-", "glpat-", "Bearer ", "AIza")]
TOKENS += [
    "AKIA" + "Q7" * 8,
    f"eyJ{PLANTED}.eyJ{PLANTED}.{PLANTED}",
    "-----BEGIN RSA " + f"PRIVATE KEY-----\n{PLANTED}",
]


@pytest.mark.parametrize(
    "name",
    [
        *("api_key", "apiKey", "APIKEY", "X-Api-Key", "WANDB_API_KEY", "api_key_prod", "key", "aws_access_key_id"),
        *("password", "db.passwd", "wifi_pass", "passphrase", "hf_token", "authToken", "token", "secret"),
        *("client_secret", "AWS_SECRET_ACCESS_KEY", "credentials", "Authorization", "cookie"),
    ],
)
def test_a_credential_is_known_by_its_name(name):
    assert without_credentials({name: PLANTED, "task": "pick"}) == ({"task": "pick"}, [name])


@pytest.mark.parametrize(
    "value",
    [
        *TOKENS,
        f"rtsp://admin:{PLANTED}@camera.example/stream",
        f"redis://:{PLANTED}@cache.example",
        f"https://bucket.example/a?X-Amz-Signature={PLANTED}",
        f"https://api.example/?token={PLANTED}",
        f"record.py --fps 30 --api-key {PLANTED}",
        f"upload:\n  password: {PLANTED}\n",
        f"{{'api_key': '{PLANTED}'}}",
        ["--token", PLANTED],
        f"sshpass -p {PLANTED} scp a b",
        f"mysql -u root -p{PLANTED}",
        f"curl -u ann:{PLANTED} upload.example",
        f"Cookie: id={PLANTED}; theme=dark",
        "user: ann password: hunter host: db",
        "the wifi password: hunter",
    ],
)
def test_a_credential_is_known_by_its_shape_under_any_name(value):
    assert without_credentials({"note": value}) == ({}, ["note"])


def test_a_nested_value_loses_only_its_credentials():
    environment = [{"name": "HF_TOKEN", "value": PLANTED}]
    labels, names = without_credentials(
        clean_labels({"upload": {"fps": 30, "s3": {"password": 123456}, "env": environment}})
    )
    assert json.loads(labels["upload"]) == {"fps": 30, "s3": {}, "env": [{"name": "HF_TOKEN"}]}
    assert names == ["upload.s3.password", "upload.env.value"]


def test_ordinary_labels_stay():
    labels = {"keyframe": "12", "token_count": 123456, "secret_drawer": "left", "key": "brass", "has_password": True}
    labels |= {"max_tokens": 4096, "pad_token": "<pad>", "first_pass": "yes", "author": "ann", "monkey": "toy-1"}
    labels |= {"commit": "9fceb02d0ae598e95dc970b74767f19372d61af8", "docs": "https://wiki.example:8080/a@b?page=2"}
    labels |= {"task": "pick up the token: red", "instruction": "turn the key", "objects": ["key", "token", "secret"]}
    labels |= {"scene": "desk-with-sk-lamp-and-a-long-name", "login": "sftp://robot@arm-2/bags", "passes": 12000}
    labels |= {"prompt": "type the password: then press enter", "cookie": "chocolate", "copy": "ssh -p 22 arm"}
    labels |= {"cmd": "docker run -u 1000:1000 -p 80:80 arm python -u rec.py --ros-args -p fps:=30"}
    assert without_credentials(labels) == (labels, [])


def test_one_is_found_in_a_file_of_any_format():
    texts = [
        '{"auth": ["ann", "%s"]}',
        "# token=%s\ntool: [0, 0, 1]",
        "[db]\npwd = %s",
        "<a><password>%s</password></a>",
    ]
    texts += ["- {name: api_key, value: %s}", "\0\1api_key=%s\0"]
    contents = [(text % PLANTED).encode(encoding) for text in texts for encoding in ("utf-8", "utf-16")]
    assert all(map(holds_credential, contents))
    harmless = [b'{"motors": [1, 2]}', b"<robot><link name='key'/></robot>", stored.numbers(0, 9999).tobytes()]
    assert not any(map(holds_credential, harmless))


def test_a_calibration_applies_but_its_files_that_hold_one_are_not_published(tmp_path):
    lab = Lab(tmp_path, rig.profile(fps=10))
    lab.record("a.mcap", seconds=1.2, camera_hz=10)
    lab.calibrate("cal", 1, cameras={"top": {"id": f"rtsp://admin:{PLANTED}@camera.example"}}, latency_s={"top": 0.02})
    lab.robot["calibrations"][0]["attach"] = ["rig.json", "motors.json"]
    (lab.root / "rig.json").write_text(json.dumps({"api_key": PLANTED}))
    (lab.root / "motors.json").write_text("[1, 2]")
    for _ in range(2):
        assert list(lab.stages().credentials) == ["cal.yaml (calibration arm.cal)", "rig.json (calibration arm.cal)"]
    assert holding(lab, "datasets") == []
    assert [path.name for path in lab.latest().glob("hdf5/calibrations/*/*")] == ["motors.json"]
    assert [source["latency_s"] for source in lab.manifest()["sources"][0] if source["latency_s"]] == [0.02]


def holding(lab, *folders):
    """The files that have the planted text in them, with Parquet unpacked."""
    texts = {"episodes": str(lab.episodes().rows()), "captures": str(lab.captures().rows())}
    texts["manifest"] = str(lab.manifest().rows())
    found = [name for name, text in texts.items() if PLANTED in text]
    files = (path for folder in folders for path in (lab.store / folder).rglob("*") if path.is_file())
    return found + [path for path in files if PLANTED.encode() in path.read_bytes()]


def test_no_source_of_labels_gets_one_into_the_catalog_an_export_or_a_message(tmp_path):
    lab = Lab(tmp_path, rig.profile(cameras=()))
    lab.robot["labels"] = {"hf_token": PLANTED}
    path = lab.record("a.mcap", {"task": "pick", "camera": f"rtsp://a:{PLANTED}@b"})
    lab.record("b.mcap")
    (lab.source / "a.yaml").write_text(f"api_key: {PLANTED}\nrecorder: {{fps: 30, password: {PLANTED}}}")
    (lab.source / "b.yaml").write_text(f"pwd: {PLANTED}\npwd: {PLANTED}")
    report = lab.stages()
    assert report.ignored == {}
    assert report.credentials["arm/a.mcap"].endswith("api_key, camera, hf_token, recorder.password")
    assert "duplicate key" in report.failures["arm/b.mcap"]
    with pytest.raises(LabelError, match=r"Leave out password\.$"):
        lab.mill.label("a.mcap", password=PLANTED, scene="sink")
    (lab.root / "sheet.csv").write_text(f"capture_name,API Key,operator\na.mcap,{PLANTED},ann\n")
    [problem] = lab.mill.label_from_csv(lab.root / "sheet.csv").problems
    assert "API Key" in problem
    said = [report, problem, lab.stages(), lab.mill.label_history("a.mcap"), take_overview([path]).metadata]
    assert PLANTED not in str(said)
    assert holding(lab, "datasets", "records") == []
    assert lab.manifest().select("task", "operator", "recorder").rows() == [("pick", "ann", '{"fps": 30}')]


def test_those_that_an_earlier_release_stored_are_left_out_too(tmp_path):
    lab = Lab(tmp_path, rig.profile(cameras=()), ["hdf5"])
    lab.record("a.mcap")
    lab.stages()
    [capture_id], labels = lab.captures()["capture_id"], {"api_key": PLANTED, "scene": "sink"}
    add_labels(Store(lab.store), [LabelEntry(capture_id, {"config": json.dumps({"token": PLANTED})}, at=now())])
    Records.read(Store(lab.store)).add_sidecar(
        Sidecar(capture_id, "a", {"a.json": json.dumps(labels)}, labels, None, now())
    )
    assert lab.stages().ok
    assert lab.captures()["reason"][0].endswith("api_key, config.token")
    assert holding(lab, "datasets") == []
    assert PLANTED not in str(lab.mill.label_history("a.mcap"))
    assert lab.manifest()["scene"].to_list() == ["sink"]


def test_one_among_an_hdf5_files_attributes_is_left_out(tmp_path):
    with h5py.File(stored.write_aloha(tmp_path / "arm/episode_0.hdf5"), "a") as file:
        file.attrs.update(wandb_api_key=PLANTED, operator="ann")
    lab = stored.drafted(tmp_path)
    assert lab.stages().ok
    assert holding(lab, "datasets") == []
    assert lab.manifest()["operator"].to_list() == ["ann"]


def test_a_long_credential_is_masked_to_its_end():
    assert "z9" not in masked("api_key=" + "a1" * 500 + "z9 rest")
