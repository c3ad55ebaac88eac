"""Intrinsics and poses, from the tools' own files and from the capture, reach every export."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import read_back
from bagmill.errors import ProjectError
from lab import Lab
from messages import at, record, tf, transform
from rig import Rig, Sent

CAMERA_INFO = """\
image_width: 192
image_height: 128
camera_name: narrow_stereo
camera_matrix: {rows: 3, cols: 3, data: [200., 0., 90.5, 0., 210., 60.5, 0., 0., 1.]}
distortion_coefficients: {rows: 1, cols: 5, data: [0.1, -0.05, 0.01, 0.02, 0.0]}
rectification_matrix: {rows: 3, cols: 3, data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}
projection_matrix: {rows: 3, cols: 4, data: [190, 0, 91, 0, 0, 195, 61, 0, 0, 0, 1, 0]}
"""
KALIBR = """\
cam0: {camera_model: pinhole, intrinsics: [1, 1, 1, 1], distortion_model: equidistant,
  distortion_coeffs: [0, 0, 0, 0], resolution: [96, 64], rostopic: /other/image}
cam1:
  camera_model: pinhole
  intrinsics: [100, 105, 45, 30]
  distortion_model: radtan
  distortion_coeffs: [0.1, -0.05, 0.01, 0.02]
  resolution: [96, 64]
  rostopic: /top/image
  T_cn_cnm1: [[0, -1, 0, 1], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
"""
HANDEYE = """\
parameters: {eye_on_hand: false, robot_base_frame: base, robot_effector_frame: hand, tracking_base_frame: top_link}
transformation: {x: 1, y: 2, z: 3, qx: 0, qy: 0, qz: 0, qw: 1}
"""
HANDEYE2 = """\
parameters: {calibration_type: eye_in_hand,
  robot_base_frame: base, robot_effector_frame: hand, tracking_base_frame: top_link}
transform: {translation: {x: 1, y: 2, z: 3}, rotation: {x: 0, y: 0, z: 0, w: 1}}
"""
K = [[100, 0, 45], [0, 105, 30], [0, 0, 1]]
LENS = Rotation.from_euler("xyz", [-np.pi / 2, 0, -np.pi / 2])


@pytest.fixture
def lab(tmp_path):
    lab, messages = Lab(tmp_path), Rig(seconds=1.2).messages()
    for each in (each for each in messages if each.topic == "/top/image"):
        each.fields["header"]["frame_id"] = "top_optical"
    info = {"width": 200, "height": 140, "k": [160, 0, 98.5, 0, 160, 72.5, 0, 0, 1], "binning_x": 2, "binning_y": 2}
    info |= {"roi": {"x_offset": 8, "y_offset": 12, "width": 192, "height": 128}}
    infos = [Sent("/top/camera_info", "sensor_msgs/msg/CameraInfo", at(t), each) for t, each in ((0, {}), (0.5, info))]
    mount = transform("mast", "top_link", 0, (0, 0, 1), Rotation.identity())
    lens = transform("top_link", "top_optical", 0, (0.1, 0, 0), LENS)
    record(lab.source, messages, infos, [tf(0, mount, topic="/tf_static"), tf(0.1, lens, topic="/tf_static")])
    return lab


def calibrated(lab, files=None, **entry):
    for name, text in (files or {}).items():
        (lab.root / name).write_text(text)
    lab.robot["calibrations"] = [{"id": "cal", **entry}]
    report = lab.stages()
    assert report.ok, report
    [found] = {episodes[0][1]["calibration"] for episodes in read_back.every_format(lab.latest()).values()}
    return json.loads(found)["cameras"]["top"]


def test_the_captures_own_camera_info_and_static_transforms_travel(lab):
    camera = calibrated(lab)
    assert camera["intrinsics"]["K"] == [[80, 0, 45], [0, 80, 30], [0, 0, 1]]
    assert (camera["pose"]["parent"], camera["pose"]["child"]) == ("mast", "top_optical")
    assert np.allclose(camera["pose"]["pose"], [0.1, 0, 1, *LENS.as_quat()])


@pytest.mark.parametrize(
    "text", [CAMERA_INFO, "%YAML:1.0\n---\n" + CAMERA_INFO.replace("matrix: {", "matrix: !!opencv-matrix {"), KALIBR]
)
@pytest.mark.parametrize("way", ["directly", "from our own file"])
def test_intrinsics_come_from_ros_and_kalibr_files(lab, text, way):
    files = {"theirs.yaml": text, "ours.yaml": "cameras: {top: {id: SN-9, file: theirs.yaml}}"}
    camera = calibrated(lab, files, file="theirs.yaml" if way == "directly" else "ours.yaml")
    assert (camera["intrinsics"]["K"], camera["intrinsics"]["distortion"]) == (K, [0.1, -0.05, 0.01, 0.02, 0])
    if text == KALIBR:
        assert camera["pose"]["parent"] == "cam0"
        assert np.allclose(camera["pose"]["pose"][:3], [0, 1, 0])
    (lab.root / "theirs.yaml").write_text(text + "\n# edited")
    assert [each.why for each in lab.mill.status().stale] == ["the calibration cal changed"]


@pytest.mark.parametrize(("text", "parent"), [(HANDEYE, "base"), (HANDEYE2, "hand")])
def test_a_hand_eye_pose_is_carried_on_to_the_lens_and_other_files_are_attached(lab, text, parent):
    files = {"eye.calib": text, "info.yaml": CAMERA_INFO, "motors.json": '{"elbow": {"homing_offset": 12}}'}
    camera = calibrated(lab, files, file=["eye.calib", "info.yaml"], attach="motors.json")
    assert (camera["pose"]["parent"], camera["pose"]["child"], camera["intrinsics"]["K"]) == (parent, "top_optical", K)
    assert np.allclose(camera["pose"]["pose"], [1.1, 2, 3, *LENS.as_quat()])
    for name in ("hdf5", "lerobot", "rlds"):
        assert next(lab.latest().glob(f"{name}/calibrations/*/motors.json")).read_text() == files["motors.json"]
    assert lab.mill.verify().faults == []


def project(camera, point):
    pose, intrinsics = camera["pose"]["pose"], camera["intrinsics"]
    x, y, z = Rotation.from_quat(pose[3:]).inv().apply(np.subtract(point, pose[:3]))
    x, y = x / z, y / z
    (k1, k2, p1, p2, _), r = intrinsics["distortion"], x * x + y * y
    radial = 1 + k1 * r + k2 * r * r
    bent = x * radial + 2 * p1 * x * y + p2 * (r + 2 * x * x), y * radial + p1 * (r + 2 * y * y) + 2 * p2 * x * y
    return (np.array(intrinsics["K"]) @ [*bent, 1])[:2]


@pytest.mark.parametrize(
    ("geometry", "moved"),
    [
        ({"crop": [10, 4, 60, 40]}, lambda u, v: (u - 10, v - 4)),
        ({"rotate": 90}, lambda u, v: (63 - v, u)),
        ({"rotate": 180}, lambda u, v: (95 - u, 63 - v)),
        ({"rotate": -90, "size": [96, 48]}, lambda u, v: ((v + 0.5) / 2 - 0.5 + 32, (95 - u + 0.5) / 2 - 0.5)),
    ],
)
def test_a_point_is_seen_where_its_pixel_went(lab, geometry, moved):
    point, files = (2, 0.4, 1.3), {"info.yaml": CAMERA_INFO}
    before = project(calibrated(lab, files, file="info.yaml"), point)
    lab.profile["cameras"]["top"] |= geometry
    assert np.allclose(project(calibrated(lab, files, file="info.yaml"), point), moved(*before))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"elbow": {"homing_offset": 12}}', r"unknown key 'elbow'(.|\n)*under `attach`"),
        (KALIBR.replace("/top/", "/side/"), "matches no one of the cameras top"),
        (CAMERA_INFO.replace("image_width", "width"), "it lacks 'image_width'"),
        ("cameras: {top: {pose: {parent: a, pose: [0, 0, 0, 1, 1, 0, 0]}}}", "not of length 1"),
    ],
)
def test_a_file_that_cannot_be_applied_is_never_passed_over(lab, text, message):
    with pytest.raises(ProjectError, match=message):
        calibrated(lab, {"file.yaml": text}, file="file.yaml")


def test_intrinsics_for_another_shape_fail_the_capture(lab):
    (lab.root / "file.yaml").write_text(CAMERA_INFO.replace("128", "192"))
    lab.robot["calibrations"] = [{"id": "cal", "file": "file.yaml"}]
    assert "another shape" in lab.stages().failures["arm/run.mcap"]
