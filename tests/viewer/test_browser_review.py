"""Review in Chromium loses no work: not to a slow line, a second tab, a run or a server that is away."""

import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

import rig
from browsing import arrive, saved, screens, step_of, visit, window
from lab import Lab
from remote_lab import on_s3
from servers import Line
from viewing import ids_of, serving, true_times

pytestmark = pytest.mark.browser

KEY_MS, LATENCY_S = 30, 0.15


def recorded(root, names, **labels):
    lab = Lab(root, formats=["hdf5"])
    for name in names:
        lab.record(f"{name}.mcap", {"task": "pick"} | labels, seconds=1.5)
    lab.stages()
    return lab


def pressed(page, name):
    return page.get_by_role("button", name=name, pressed=True)


def test_twenty_episodes_get_the_labels_that_were_typed_in_two_tabs_through_a_run_and_a_restart(browser, tmp_path):
    lab = recorded(tmp_path, [f"{number:02d}" for number in range(20)])
    ids = lab.episodes().sort("capture_name")["episode_id"].to_list()
    # The texts are made of letters that are keys too.
    habits = [
        ("s", {"success": True}),
        ("ftfold box\n", {"success": False, "task": "fold box"}),
        ("sfzmsnux pz\n", {"success": True, "note": "snux pz"}),
        ("xxxe赤い箱 next\n", {"exclude": True, "instruction": "赤い箱 next"}),
        ("flgrip=3\ntsix\nz", {"success": False, "grip": 3}),
    ]
    keys = [habits[number % 5][0] + "n" for number in range(20)]

    def review(page, first, end):
        page.keyboard.type("".join(keys[first:end]), delay=KEY_MS)

    with serving(lab.root) as server:
        port = server.port
    answers = iter(range(1, 10**6))
    with closing(Line(port)) as line, window(browser, f"http://127.0.0.1:{line.port}") as tabs:
        line.on_request = lambda *_: time.sleep(LATENCY_S)
        # Some changes are stored, but their answer is lost.
        line.on_answer = lambda data: None if data.startswith(b'{"project"') and next(answers) % 9 == 0 else data
        one, other = tabs.new_page(), tabs.new_page()
        with serving(lab.root, port):
            # Both the filter and the order are changed by the labels.
            visit(one, f"episodes/{ids[0]}?success=unknown&sort=task", "arm/00.mcap")
            visit(other, f"episodes/{ids[10]}?sort=success", "arm/10.mcap")
            review(one, 0, 4)
            review(other, 10, 14)
            lab.stages()
            review(one, 4, 6)
        review(other, 14, 17)
        review(one, 6, 8)
        expect(one.locator("#banner")).to_contain_text("does not answer")
        with serving(lab.root, port):
            review(other, 17, 20)
            review(one, 8, 10)
            other.keyboard.type("ppf", delay=KEY_MS)
            for page in (one, other, one):
                saved(page)
            arrive(other, "arm/17.mcap")
    lab.stages()
    nothing = {"task": "pick", **dict.fromkeys(["success", "note", "exclude", "instruction", "grip"])}
    meant = [nothing | habits[number % 5][1] for number in range(20)]
    meant[17]["success"] = False
    assert lab.episodes().sort("capture_name").select(*nothing).to_dicts() == meant
    assert len(list((lab.store / "records/labels").iterdir())) == 4 * (1 + 2 + 4 + 4 + 4) + 1


def test_a_tab_neither_swallows_nor_undoes_what_another_tab_gave(browser, tmp_path):
    lab = recorded(tmp_path, "a")
    with serving(lab.root) as server, window(browser, server.url) as here, window(browser, server.url) as elsewhere:
        one, other, path = here.new_page(), elsewhere.new_page(), f"episodes/{ids_of(lab)['a']}"
        one.route("**/api/status", lambda route: route.abort())  # so that its copy gets old
        for page, keys in ((one, "s"), (other, "ftpush\n"), (one, "z")):
            if page.url == "about:blank":
                visit(page, path, "arm/a.mcap")
            page.keyboard.type(keys)
            saved(page)
        expect(pressed(one, "Failure")).to_be_visible()
        lab.mill.label("arm/a.mcap", task="fold")
        expect(other.get_by_label("task", exact=True)).to_have_value("fold")
        one.keyboard.type("tpush\n")
        expect(other.get_by_label("task", exact=True)).to_have_value("push")


def test_changes_made_while_the_server_is_away_look_unsaved_and_outlive_their_tab(browser, tmp_path):
    lab = recorded(tmp_path, "ab")
    with serving(lab.root) as server:
        port = server.port
    with window(browser, server.url) as tabs:
        page = tabs.new_page()
        with serving(lab.root, port):
            visit(page, f"episodes/{ids_of(lab)['a']}", "arm/a.mcap")
            page.keyboard.type("sns")
            saved(page)
        page.keyboard.type("ztfold\n")
        expect(page.locator("#saving")).to_have_text("2 changes not saved")
        expect(page.get_by_label("task", exact=True)).to_have_class("unsaved")
        expect(pressed(page, "Unknown")).to_be_visible()
        page.close()
        with serving(lab.root, port):
            visit(page := tabs.new_page(), "episodes", "Episodes")
            expect(page.locator("tbody tr")).to_contain_text(["pick✓ success", "foldunknown"])


def test_open_pages_follow_a_run_and_a_verdict_on_the_old_steps_is_held(browser, tmp_path):
    lab = recorded(tmp_path, "a")
    episode_id = ids_of(lab)["a"]
    with serving(lab.root) as server, window(browser, server.url) as tabs:
        page, listing = tabs.new_page(), tabs.new_page()
        visit(listing, "episodes", "Episodes")
        listing.get_by_label("SQL condition").focus()
        visit(page, f"episodes/{episode_id}?step=30", "arm/a.mcap")
        expect(step_of(page)).to_have_value("30")
        time_s = rig.time_shown(screens(page)[1][0])
        page.keyboard.type("tfo")
        lab.profile["fps"] = 10
        lab.record("b.mcap")
        lab.stages()
        expect(listing.locator("tbody a")).to_have_text(["arm/a.mcap", "arm/b.mcap"])
        expect(page.locator("header .aside")).to_contain_text("These are its old steps")
        page.keyboard.type("ld\n")
        expect(page.locator("#refused")).to_contain_text("Not saved for arm/a.mcap: task: fold")
        assert lab.mill.label_history(episode_id) == []
        expect(page.locator("main header")).to_contain_text("10 fps")
        expect(step_of(page)).to_have_value("10")
        assert rig.time_shown(screens(page)[1][0]) == pytest.approx(time_s, abs=1e-3)
        page.get_by_role("button", name="Save anyway").click()
        saved(page)
        expect(listing.locator("tbody tr").first).to_contain_text("fold")


def test_back_undoes_a_filter_and_keys_work_after_enter_in_any_field(browser, tmp_path):
    lab = recorded(tmp_path, "ab", success="true")
    lab.mill.label("arm/a.mcap", task="push")
    with serving(lab.root) as server, window(browser, server.url) as tabs:
        visit(page := tabs.new_page(), "episodes", "Episodes")
        rows = page.locator("tbody a")
        page.get_by_label("Task", exact=True).select_option("push")
        expect(rows).to_have_text(["arm/a.mcap"])
        page.go_back()
        expect(rows).to_have_count(2)
        arrive(page, "Episodes")
        page.keyboard.type("/task = 'pick'\nj\n")
        arrive(page, "arm/b.mcap")
        step_of(page).fill("7")
        page.keyboard.type("\nf")
        expect(pressed(page, "Failure")).to_be_visible()
        expect(step_of(page)).to_have_value("7")

        ranges = page.evaluate(
            "import('/static/js/format.js').then(({rangeOf}) => [[0.0012, 0.0034], [1.5001, 1.5004], [-0.31, 0.47],"
            " [2e-9, 8e-9], [1.5, 1.5 + 2e-8], [0.04, 0.04], [0, 0]].map((ends) => rangeOf(...ends, 3)[0]))"
        )
        assert ranges[:4] == ["0.0012 to 0.0034", "1.50010 to 1.50040", "−0.31 to 0.47", "2.0e-9 to 8.0e-9"]  # noqa: RUF001
        assert ranges[4:] == ["1.500 ± 1.0e-8", "always 0.040", "always 0"]


@on_s3
def test_an_episode_plays_from_a_bucket_whose_robot_was_added_in_place_while_the_viewer_ran(browser, far):
    bucket = far.robot["source"]
    far.robot["source"] = "elsewhere"
    (far.root / "elsewhere").mkdir()
    far.save()
    with serving(far.root) as server, window(browser, server.url) as tabs:
        visit(page := tabs.new_page(), "captures", "Captures")
        expect(page.locator("main")).to_contain_text("no capture yet")
        far.settings["robots"]["cloud"] = {"source": bucket, "profile": "table", "archive": "in-place"}
        far.record("a.mcap")
        far.push().stages()
        (far.source / "a.mcap").unlink()
        assert not list(far.store.rglob("*.mcap"))
        expect(page.locator("main")).to_contain_text("Every capture is converted")
        page.get_by_role("link", name="Episodes").click()
        page.get_by_role("link", name="cloud/a.mcap").click()
        arrive(page, "cloud/a.mcap")
        page.keyboard.press("Space")
        times = true_times(far, ids_of(far)["a"])
        expect(step_of(page)).to_have_value(str(len(times) - 1))
        assert rig.time_shown(screens(page)[1][0]) == pytest.approx(times[-1], abs=1e-3)
