"""`bagmill run` ends with what needs attention, and with nothing where nothing does."""

from pathlib import Path

import rig
from bagmill.catalog.summary import LateCamera, LeftOut
from bagmill.cli.attention import print_attention
from bagmill.cli.episodes import episodes
from bagmill.quality.flags import NOTES
from bagmill.report import Report
from lab import Lab

GOOD = {"task": "pick", "success": "true"}


def printed(report, capsys, project=None):
    print_attention(report, project)
    return capsys.readouterr().out


def test_a_sound_project_prints_nothing_even_with_an_excluded_episode(tmp_path, capsys):
    lab = Lab(tmp_path, rig.profile(()), formats=["hdf5"])
    lab.record("a.mcap", GOOD), lab.record("b.mcap", GOOD | {"exclude": "true"})
    assert printed(lab.stages(), capsys) == ""
    episodes(tmp_path)
    assert [line.endswith("excluded") for line in capsys.readouterr().out.splitlines()[1:]] == [False, True]


def test_every_run_names_what_is_rejected_guessed_and_failed(tmp_path, capsys):
    lab = Lab(tmp_path, rig.profile(fps=10), formats=["hdf5"])
    for name in "a.mcap", "b.mcap":
        lab.record(name, camera_hz=10, camera_clock=None)
    lab.record("short.mcap", camera_hz=10, seconds=0.9, gripper=((0, 1),))
    first, again = (printed(lab.stages(), capsys) for _ in range(2))
    assert first == again
    assert "1 episode rejected:\n    arm/short.mcap (" in first
    assert "all: labels_present. There is no task or instruction in 2" in first
    assert first.count(NOTES["arrival_time"]) == first.count("arrival_time, in 2 episodes") == 1


def test_of_the_captures_that_left_their_source_only_the_published_are_named(tmp_path, capsys):
    lab = Lab(tmp_path, rig.profile(()), formats=["hdf5"])
    lab.record("a.mcap", GOOD), lab.record("b.mcap", GOOD | {"exclude": "true"})
    lab.stages()
    for path in lab.source.glob("*.mcap"):
        path.unlink()
    assert "still published: 1 capture.\n    arm/a.mcap. " in printed(lab.stages(), capsys)


def test_a_late_camera_comes_with_the_command_that_corrects_it(capsys):
    report = Report(late_cameras=[LateCamera("arm", "top", 0.08, 2)])
    assert printed(report, capsys, Path("my lab")).endswith(
        "arm, top: +80 ms in 2 episodes. To correct it: bagmill latency --robot arm --write --project 'my lab'\n"
    )


def test_thousands_of_troubles_take_a_few_lines(capsys):
    report = Report(
        rejections=[LeftOut(f"id-{number}", f"arm/{number}.mcap", f"reason {number}") for number in range(5000)],
        ignored={f"arm/{number}.txt": "it is no capture" for number in range(5000)},
    )
    text = printed(report, capsys)
    assert len(text.splitlines()) < 15
    assert "arm/0.txt, arm/1.txt, arm/2.txt and 4997 more: it is no capture" in text
    assert "and 4,995 more" in text
