"""Cuts, splits and named spans, given in Chromium."""

import pytest
from playwright.sync_api import expect

import rig
from browsing import arrive, drag, lane, saved, screens, step_of, visit, window
from lab import Lab
from viewing import HOSTILE, ids_of, serving, true_times

pytestmark = pytest.mark.browser


@pytest.fixture
def opened(browser, tmp_path):
    lab = Lab(tmp_path, formats=["hdf5"])
    lab.dataset["where"] = "success"
    lab.profile["annotations"] = {"mode": {"topic": "/mode"}, "reward": {"topic": "/gripper/command"}}
    robot = rig.Rig(seconds=5)
    modes = [
        rig.Sent("/mode", "std_msgs/msg/String", robot.ns(t), {"data": text})
        for t, text in ((1, "auto"), (3, "by hand"))
    ]
    messages = sorted(robot.messages() + modes, key=lambda sent: sent.log_ns)
    rig.write(lab.source / "a.mcap", messages, metadata={"task": "pick", "success": "true"})
    lab.stages()
    with serving(lab.root) as server, window(browser, server.url) as tabs:
        visit(page := tabs.new_page(), f"episodes/{ids_of(lab)['a']}", "arm/a.mcap")
        yield lab, page


def go_to(page, step):
    for key in ["Home", *["Shift+ArrowRight"] * (step // 30), *["ArrowRight"] * (step % 30)]:
        page.keyboard.press(key)


def test_the_recordings_annotations_are_lanes_and_a_dataset_gives_its_reason(opened):
    lab, page = opened
    times = true_times(lab, ids_of(lab)["a"])
    bars = lane(page, "mode").locator(".span")
    expect(bars).to_have_text(["auto", "by hand"])
    bars.last.click(position={"x": 1, "y": 5})
    expect(step_of(page)).to_have_value(str(times.searchsorted(3)))
    page.locator("summary", has_text="annotations").click()
    expect(page.locator(".lane", has=page.get_by_role("img", name="Plot of reward"))).to_contain_text("0.900")
    told = page.locator(".memberships li")
    expect(told).to_have_text("allin · train")
    page.keyboard.press("f")
    expect(told).to_contain_text("not inIt does not match success: success is false.")
    expect(told).to_contain_text("v1 has it, on the train side")


def test_keys_cut_split_and_name_the_steps_that_were_shown(opened):
    lab, page = opened
    times = true_times(lab, lab.episodes()["episode_id"][0])
    for step, keys in (
        (9, "oc"),
        (30, "i"),
        (35, f"oa{HOSTILE}\n"),
        (60, "i"),
        (62, "oaintervention=true\n"),
        (90, "b"),
        (120, "i"),
        (121, "o1"),
    ):
        go_to(page, step)
        page.keyboard.type(keys)
    expect(lane(page, "subtask").locator(".span")).to_have_text([HOSTILE] * 2)
    saved(page)
    lab.stages()
    first, second = (lab.mill.episode(episode_id) for episode_id in lab.episodes().sort("log_start_ns")["episode_id"])
    assert first.state[:, 0] == pytest.approx(rig.RAMP * times[10:90], abs=1e-6)
    assert second.state[:, 0] == pytest.approx(rig.RAMP * times[90:], abs=1e-6)
    assert (first.annotations["subtask"] == HOSTILE).nonzero()[0].tolist() == list(range(20, 26))
    assert first.annotations["intervention"].nonzero()[0].tolist() == [50, 51, 52]
    assert (second.annotations["subtask"] == HOSTILE).nonzero()[0].tolist() == [30, 31]

    expect(page.locator("main header")).to_contain_text("80 steps")
    page.keyboard.press("Home")
    expect(step_of(page)).to_have_value("0")
    assert rig.time_shown(screens(page)[1][0]) == pytest.approx(times[10], abs=1e-3)
    page.keyboard.press("n")
    expect(page.locator("main header")).to_contain_text(f"{len(times) - 90} steps")
    page.keyboard.press("p")
    # What a run has carried out can still be taken back.
    for name in ("cut", "split"):
        page.get_by_role("button", name=f"Remove {name}").click()
    saved(page)
    lab.stages()
    assert lab.episodes()["steps"].to_list() == [len(times)]
    assert page.evaluate("window.hacked") is None


def test_a_span_is_dragged_out_moved_stretched_renamed_removed_and_brought_back(opened):
    lab, page = opened
    [(episode_id, steps)] = lab.episodes().select("episode_id", "steps").rows()

    def spans():
        saved(page)
        lab.stages()
        return [
            (span["value"], span["first_step"], span["end_step"])
            for span in lab.mill.episode(episode_id).row["span_labels"]
        ]

    drag(page, lane(page, "in and out").locator(".track"), steps, 50, 20)
    page.keyboard.type("areach\n")
    assert spans() == [("reach", 20, 51)]
    track = lane(page, "subtask").locator(".track")
    drag(page, track, steps, 30, 70)
    drag(page, track, steps, 90.4, 100)
    page.keyboard.type(",")
    assert spans() == [("reach", 59, 100)]
    page.keyboard.type("agrasp\n")
    track.locator(".span").click()
    page.keyboard.press("Delete")
    expect(track).to_have_count(0)
    assert spans() == []
    page.keyboard.press("z")
    assert spans() == [("grasp", 59, 100)]
    page.keyboard.type("zzzz")
    assert spans() == [("reach", 20, 51)]

    page.keyboard.press("Home")
    page.keyboard.type("ic")
    expect(page.locator("#refused")).to_contain_text("label it exclude=true")
    expect(lane(page, "cut")).to_have_count(0)
    page.keyboard.press("z")
    assert spans() == [("reach", 20, 51)]
    page.keyboard.type("i")
    page.keyboard.press("Escape")
    expect(page.locator(".marked")).to_be_hidden()
    page.keyboard.press("Escape")
    arrive(page, "Episodes")
