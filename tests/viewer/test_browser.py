"""The viewer's page, in Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect

import planted
import rig
from bagmill.store.store import Store
from browsing import arrive, saved, screens, step_of, visit
from lab import Lab, age
from viewing import HOSTILE, ids_of, make_lab, serving, true_times

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def viewed(browser, tmp_path_factory):
    lab = make_lab(tmp_path_factory.mktemp("viewed"))
    lab.mill.label(ids_of(lab)["<"], scene=HOSTILE)
    lab.stages()
    with serving(lab.root) as server:
        yield lab, server, ids_of(lab)


@pytest.fixture
def page(browser, viewed):
    """It fails its test on any error of a script or breach of the page's policy, and on a request to elsewhere."""
    page, problems = browser.new_page(base_url=viewed[1].url, viewport={"width": 1280, "height": 800}), []
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("console", lambda said: "status of 400" in said.text or problems.append(said.text))
    page.on("request", lambda request: request.url.startswith(viewed[1].url) or problems.append(request.url))
    yield page
    page.close()
    assert problems == []


def assert_shows(page, times, step=None):
    if step is not None:
        expect(step_of(page)).to_have_value(str(step))
    step, (top, wrist, depth) = screens(page)
    assert [rig.time_shown(top), rig.time_shown(wrist)] == pytest.approx([times[step]] * 2, abs=1e-3)
    return depth


def test_filters_and_sql_choose_the_rows_and_survive_a_reload(page):
    visit(page, "episodes", "Episodes")
    rows = page.locator("tbody a")
    expect(rows).to_have_count(4)
    expect(page.locator("img.strip").first).to_have_js_property("naturalWidth", 768)
    page.get_by_label("Task", exact=True).select_option("pick")
    expect(rows).to_have_text(["arm/a.mcap", "arm/b.mcap"])
    page.get_by_label("Outcome", exact=True).select_option("Success")
    expect(rows).to_have_text(["arm/a.mcap"])
    visit(page, "episodes?robot=arm", "Episodes")
    expect(rows).to_have_count(3)
    page.get_by_label("Flag", exact=True).select_option("arrival_time")
    expect(rows).to_have_text(["arm/b.mcap"])
    page.get_by_label("Flag", exact=True).select_option("All")
    page.get_by_label("SQL condition").fill("tsak = 'pick'")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'task'?")
    expect(rows).to_have_count(0)
    page.get_by_label("SQL condition").fill("duration_s > 2.2")
    page.keyboard.press("Enter")
    expect(rows).to_have_text(["arm/b.mcap"])
    page.reload()
    expect(rows).to_have_text(["arm/b.mcap"])
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    arrive(page, "arm/b.mcap")


def test_scrubbing_finds_each_cameras_picture_and_the_numbers_of_that_step(page, viewed):
    lab, _, ids = viewed
    times = true_times(lab, ids["r"])
    visit(page, f"episodes/{ids['r']}?step=13", "rich/r.mcap")
    near = assert_shows(page, times, 13)
    page.get_by_role("slider", name="Timeline").fill("37")
    assert assert_shows(page, times, 37)[-1, -1].sum() < near[-1, -1].sum()
    for key, step in (("ArrowLeft", 36), ("Shift+ArrowLeft", 6), ("End", len(times) - 1), ("Home", 0)):
        page.keyboard.press(key)
        assert_shows(page, times, step)
    plot = page.get_by_role("img", name="Plot of j2")
    plot.click(position={"x": plot.bounding_box()["width"] * 21 / (len(times) - 1), "y": 20})
    assert_shows(page, times, 21)
    shown = page.locator(".lane", has=plot).locator(".state").inner_text()
    assert float(shown) == pytest.approx(rig.joints_at(times[21])["j2"], abs=1e-3)
    page.keyboard.type("++")
    page.keyboard.press("End")
    assert_shows(page, times, len(times) - 1)
    assert int(page.get_by_role("slider").get_attribute("min")) > len(times) / 2


def test_playing_keeps_the_cameras_in_step_to_the_end(page, viewed):
    lab, _, ids = viewed
    times = true_times(lab, ids["r"])
    visit(page, f"episodes/{ids['r']}", "rich/r.mcap")
    page.keyboard.press("Space")
    expect(step_of(page)).not_to_have_value("0")
    while page.get_by_role("button", name="Pause").is_visible():
        assert_shows(page, times)
        page.wait_for_timeout(100)
    assert_shows(page, times, len(times) - 1)


def test_a_lost_frame_is_marked_where_it_was_lost(page, viewed):
    lab, _, ids = viewed
    visit(page, f"episodes/{ids['a']}", "arm/a.mcap")
    page.locator(".lane", has_text="no sample").locator(".mark").click()
    expect(step_of(page)).to_have_value(str(np.abs(true_times(lab, ids["a"]) - 1.013).argmin()))
    age = page.locator(".lane", has=page.get_by_role("img", name="Plot of top")).locator(".state")
    expect(age).to_contain_text("33.3")


def test_a_frozen_camera_is_marked_over_its_span(browser, tmp_path):
    take = planted.frozen_camera(planted.simulated(0), np.random.default_rng(0))
    lab = Lab(tmp_path, take.profile(), datasets={})
    take.write(lab.source / "a.mcap", rig.MARCH)
    lab.stages()
    with serving(lab.root) as server, browser.new_page(base_url=server.url) as page:
        visit(page, "episodes?flag=frozen_camera", "Episodes")
        page.get_by_role("link", name="arm/a.mcap").click()
        lane = page.locator(".lane", has_text="frozen_camera")
        expect(lane).to_contain_text("cameras.top")
        mark, track = (lane.locator(each).bounding_box() for each in (".mark.bad", ".track"))
        span = [(mark["x"] + width - track["x"]) / track["width"] for width in (0, mark["width"])]
        assert span == pytest.approx(np.divide(take.truth[1:], take.seconds), abs=0.03)


def test_review_by_keyboard_gives_ordinary_labels_and_undo_appends(page, viewed):
    lab, _, ids = viewed
    with Store(lab.store).locked():
        visit(page, f"episodes/{ids['a']}?task=pick", "arm/a.mcap")
        page.keyboard.type("fxtsand box")
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Exclude", pressed=True)).to_be_visible()
        page.keyboard.press("n")
        arrive(page, "arm/b.mcap")
        page.keyboard.press("s")
        page.keyboard.press("Escape")
        expect(page.locator("tbody tr")).to_contain_text(["success"])
        expect(page.locator("tbody a")).to_have_text(["arm/b.mcap"])
        page.keyboard.press("z")
        arrive(page, "arm/b.mcap")
        expect(page.get_by_role("button", name="Unknown", pressed=True)).to_be_visible()
        page.keyboard.press("z")
        arrive(page, "arm/a.mcap")
        page.keyboard.type("zz")
        saved(page)
        expect(page.get_by_role("button", name="Success", pressed=True)).to_be_visible()
        expect(page.get_by_label("task", exact=True)).to_have_value("pick")
    *given, third, second, first = lab.mill.label_history(ids["a"])
    assert [event["labels"] for event in given] == [{"success": False}, {"exclude": True}, {"task": "sand box"}]
    assert [event["undoes"] for event in (first, second, third)] == [event["change"] for event in given]
    assert [event["labels"] for event in lab.mill.label_history(ids["b"])] == [{"success": True}, {}]
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Label as failure")


@pytest.mark.parametrize("width", [1280, 360])
def test_hostile_text_is_text_on_every_page_and_none_overflows(page, viewed, width):
    page.set_viewport_size({"width": width, "height": 800})
    for path, heading, text in (
        ("episodes", "Episodes", f"arm/{HOSTILE}.mcap"),
        (f"episodes/{viewed[2]['<']}", f"arm/{HOSTILE}.mcap", f"scene: {HOSTILE}"),
        ("datasets/all", "all/v2", f'1 changed · 2 unchanged1 episode changed: scene: null → "{HOSTILE[:30]}'),
        ("captures", "Captures", f"arm/broken {HOSTILE}.mcap"),
        ("datasets", "Datasets", "robot = 'arm'"),
    ):
        visit(page, path, heading)
        expect(page.locator("main")).to_contain_text(text)
        assert page.locator("main :is(img:not(.strip), b)").count() == 0
        assert page.evaluate("[window.hacked, document.documentElement.scrollWidth]") == [None, width]


@pytest.fixture
def watched(browser, tmp_path):
    """A project with one capture and a page open on it, which is never reloaded."""
    lab, problems = Lab(tmp_path, formats=["hdf5"]), []
    lab.record("a.mcap", {"task": "pick"})
    lab.stages()
    with serving(lab.root) as server, browser.new_page(base_url=server.url) as page:
        page.on("pageerror", lambda error: problems.append(error.stack))
        yield lab, page
    assert problems == []


def row_of(page, name):
    return page.locator("tbody tr", has=page.get_by_text(name, exact=True))


def test_the_datasets_page_follows_a_bump_a_failure_a_broken_file_and_their_mending(watched):
    lab, page = watched
    visit(page, "datasets", "Datasets")
    expect(row_of(page, "all").locator(".chip")).to_have_text("current")
    lab.profile["version"] = 2
    lab.save()
    expect(row_of(page, "all")).to_contain_text("stale1 of its captures is stale, because the profile table changed.")
    expect(page.get_by_role("link", name="Captures")).to_contain_text("1 stale")

    topic, lab.profile["state"]["arm"]["topic"] = lab.profile["state"]["arm"]["topic"], "/mistyped"
    lab.settings["datasets"]["folding"] = {"where": "task = 'fold'", "formats": ["hdf5"]}
    lab.stages()
    expect(row_of(page, "all")).to_contain_text("held backIt would lose arm/a.mcap")
    expect(row_of(page, "folding").locator(".chip")).to_have_text("matches nothing")

    (lab.root / "bagmill.yaml").write_text("robots: [")
    expect(page.locator("#banner")).to_contain_text("bagmill.yaml")
    expect(row_of(page, "all")).to_contain_text("held back")
    lab.profile["state"]["arm"]["topic"] = topic
    lab.stages(unattended=True)
    expect(row_of(page, "all")).to_contain_text("deferredpublish_every_s puts its next version off until 20")
    expect(page.locator("#banner")).to_be_hidden()
    lab.stages()
    expect(row_of(page, "all")).to_contain_text("currentv2")


def test_the_captures_page_and_the_catalog_follow_uploads_and_a_robot_that_goes_away(watched):
    lab, page = watched
    visit(page, "captures", "Captures")
    expect(page.locator("main")).to_contain_text("no upload is waiting")
    (lab.source / "half.mcap").write_bytes(lab.record("b.mcap").read_bytes()[:-100])
    (lab.source / "notes.txt").write_text("the gripper sticks")
    (lab.source / "bad.mcap").write_text("no recording")
    age(lab.source / "bad.mcap")
    expect(page.locator("tbody .chip")).to_have_text(["new", "new", "waiting", "ignored"])
    lab.stages()
    expect(page.locator("tbody .chip")).to_have_text(["failed", "waiting", "ignored"])
    page.get_by_role("link", name="1 waiting").click()
    expect(page.locator("tbody strong")).to_have_text(["arm/half.mcap"])
    lab.source.rename(lab.root / "unmounted")
    page.get_by_role("button", name="Check now").click()
    expect(page.locator("main .problem")).to_contain_text("The robot arm cannot be reached.")

    (lab.root / "unmounted").rename(lab.source)
    visit(page, "episodes", "Episodes")
    lab.record("c.mcap")
    lab.stages()
    expect(page.locator("tbody a")).to_have_text(["arm/a.mcap", "arm/b.mcap", "arm/c.mcap"])


def test_an_episode_that_left_the_catalog_plays_from_its_version_until_gc_frees_it(watched):
    lab, page = watched
    lab.record("b.mcap")
    lab.stages()
    times = true_times(lab, ids_of(lab)["b"])
    lab.robot["exclude"] = ["b.mcap"]
    lab.stages()
    visit(page, "datasets/all?version=2", "all/v2")
    page.get_by_role("link", name="Browse its episodes").click()
    expect(row_of(page, "arm/b.mcap")).to_contain_text("gone from the catalog")
    page.get_by_role("link", name="arm/b.mcap").click()
    expect(page.locator("header .aside")).to_contain_text("This is the conversion in all/v2.")
    page.get_by_role("slider", name="Timeline").fill("20")
    expect(step_of(page)).to_have_value("20")
    assert rig.time_shown(screens(page)[1][0]) == pytest.approx(times[20], abs=1e-3)

    lab.mill.gc()
    visit(page, "datasets/all", "all/v3")
    page.get_by_role("link", name="arm/b.mcap").click()
    expect(page.locator(".stage")).to_contain_text("cannot be played")
    page.keyboard.press("p")
    expect(page.locator("header .aside")).to_have_text("all/v2 holds this very conversion.")


def test_every_task_name_can_be_read_whole_however_long_or_many(watched):
    lab, page = watched
    sentence = "pick up the red cube from the left bin, and put it down with care beside the mug on shelf "
    tasks = [
        *(f"{sentence}{number}" for number in range(11)),
        "赤い立方体を棚に置く" * 6,
        "ضع المكعب على الرف",
        "x" * 200,
    ]
    for number, task in enumerate(tasks):
        lab.record(f"{number}.mcap", {"task": task}, seconds=1.5)
    lab.stages()
    visit(page, "datasets/all", "all/v2")
    page.get_by_text("3 more, in 3 episodes").click()
    names = page.get_by_role("table", name="Episodes by task").locator("th")
    assert sorted(names.all_inner_texts()) == sorted([*tasks, "pick"])
    for width in 1280, 360:
        page.set_viewport_size({"width": width, "height": 800})
        assert names.evaluate_all("(cells) => cells.every((cell) => cell.scrollWidth <= cell.clientWidth)")
        assert page.evaluate("document.documentElement.scrollWidth") == width
    page.get_by_role("link", name=tasks[12]).click()
    expect(page.locator("tbody a")).to_have_text(["arm/12.mcap"])
