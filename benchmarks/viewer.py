"""How quick the viewer is with 100,000 episodes, with three large cameras, and with an episode of an hour.

Give some of `catalog`, `status`, `playback` and `hour` to measure only those.
"""

import hashlib
import heapq
import json
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import polars as pl
import psutil
from playwright.sync_api import sync_playwright

import footage
import rig
import workloads
from bagmill.catalog.tables import to_parquet
from bagmill.store.files import read_sealed, sealed
from lab import Lab
from length import minutes_of
from viewing import ids_of, make_lab, serving
from waiting import wait_until

ROWS, SECONDS = 100_000, 6


def cpu_seconds():
    """Of this process, the server and the browser."""
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def show(what, act, times=5):
    taken, before_s = [], cpu_seconds()
    for number in range(times):
        began = time.monotonic()
        act(number)
        taken.append(time.monotonic() - began)
    cpu_s = (cpu_seconds() - before_s) / times
    print(f"{what:<56}{1000 * statistics.median(taken):7.0f} ms ({1000 * cpu_s:.0f} of CPU)", flush=True)


@contextmanager
def browsing(root):
    with serving(root) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        yield server, browser.new_page(base_url=server.url, viewport={"width": 1440, "height": 900})


def load(page, path, selector):
    page.goto("about:blank")
    page.goto(f"/#/{path}")
    page.evaluate(
        "async (each) => { while (!document.querySelector(each)) await new Promise(requestAnimationFrame) }", selector
    )


def catalog(root):
    """Four real episodes, among copies of their rows under other IDs."""
    lab = make_lab(root)
    real, number = ids_of(lab)["a"], pl.int_range(pl.len()).cast(pl.String)
    names = {name: number.str.pad_start(16, "0") for name in ("capture_id", "capture_name", "capture_sha256")}
    for name, more in (
        ("episodes", {"episode_id": number + "-0", "task": "task " + number.str.tail(2)}),
        ("captures", {}),
    ):
        rows = pl.read_parquet(path := lab.store / f"catalog/{name}.parquet")
        copies = rows.sample(ROWS - len(rows), with_replacement=True, seed=0).with_columns(**names, **more)
        path.unlink()
        path.write_bytes(to_parquet(pl.concat([rows, copies])))
    with browsing(root) as (server, page):
        show("a page of 100,000 episodes", lambda k: server.json("episodes", page=400 * k + 1))
        show("filtered and sorted", lambda k: server.json("episodes", task=f"task 1{k}", sort="duration_s"))
        show("by a SQL condition", lambda k: server.json("episodes", where=f"task LIKE '%{k}' AND NOT success"))
        show("a label", lambda k: server.json(f"episodes/{real}/labels", {"labels": {"exclude": bool(k % 2)}}))
        show("the catalog, loaded in Chromium", lambda _: load(page, "episodes", "tbody a"))
        show("an episode among them, loaded in Chromium", lambda _: load(page, f"episodes/{real}", ".uplot"))


def read_records(folder):
    contents = map(Path.read_bytes, folder.iterdir())
    return [(hashlib.sha256(content).digest(), json.loads(content)) for content in contents]


def status(root):
    """Copies of a capture's record under other hashes, which are all still to be converted."""
    lab = make_lab(root)
    record = read_sealed(min((folder := lab.store / "records/captures").iterdir()))
    for number in range(ROWS):
        sha256 = hashlib.sha256(str(number).encode()).hexdigest()
        (folder / f"{sha256[:16]}.json").write_bytes(sealed(record | {"sha256": sha256, "name": f"{number}.mcap"}))
    with serving(root) as server:
        server.json("status")
        show("a page of episodes, while the status is worked out", lambda k: server.json("episodes"))
        show("the page Datasets, meanwhile", lambda k: server.json("datasets"))
        wait_until(lambda: server.json("status")["is_known"])
        show("the status of 100,000 stale captures", lambda k: server.json("status", fresh="true"), 3)
        show("its floor: each record read, hashed and parsed", lambda _: read_records(folder), 3)
        show("a page of those captures", lambda k: server.json("captures", page=100 * k + 1))


def h264_capture(path):
    """The real footage at 640x480, with a key frame each second."""
    context = av.CodecContext.create("libx264", "w")
    context.width, context.height, context.pix_fmt, context.time_base = 640, 480, "yuv420p", Fraction(1, 30)
    context.options, packets = {"preset": "veryfast", "g": "30", "bf": "0"}, []
    with av.open(str(min(workloads.FOOTAGE.rglob("*.mp4")))) as video:
        for number, frame in enumerate(islice(video.decode(video=0), 30 * SECONDS)):
            frame.pts, frame.time_base, frame.pict_type = number, context.time_base, 0
            packets += context.encode(frame)
    robot = rig.Rig(seconds=SECONDS, cameras=())
    sent = [
        rig.Sent(
            f"/{camera}/image",
            footage.FOXGLOVE,
            robot.ns(t + 0.05),
            {"timestamp": robot.ns(t), "data": bytes(packet), "format": "h264"},
        )
        for t, packet in zip(robot.ticks(30), packets + context.encode(None), strict=False)
        for camera in workloads.CAMERAS
    ]
    rig.write(path, sorted(robot.messages() + sent, key=lambda each: each.log_ns), chunk_size=1 << 20)


def playback(root):
    jpeg, h264 = (
        Lab(root / "JPEG", workloads.profile(3), datasets={}),
        Lab(root / "H.264", rig.profile(workloads.CAMERAS), datasets={}),
    )
    workloads.captures(jpeg.source, 1, SECONDS, 3)
    h264_capture(h264.source / "a.mcap")
    for lab in (jpeg, h264):
        lab.stages()
        [(episode_id, steps)] = lab.episodes().select("episode_id", "steps").rows()
        with browsing(lab.root) as (_, page):
            load(page, f"episodes/{episode_id}", ".uplot")
            shown, seconds = page.evaluate("""async () => {
                const [play, step] = [".play", "[aria-label=Step]"].map((each) => document.querySelector(each));
                const [seen, began] = [new Set([step.value]), performance.now()];
                for (play.click(); play.textContent === "Pause"; seen.add(step.value))
                    await new Promise(requestAnimationFrame);
                return [seen.size, (performance.now() - began) / 1000];
            }""")
            print(f"3 x 640x480 {lab.root.name}: {shown} of {steps} steps shown, at {steps / seconds:.1f} fps")


def hour(root):
    lab, minute = Lab(root, datasets={}), rig.Rig(seconds=59.999, joints_hz=30).messages()
    topics = [[each for each in minute if each.topic == topic] for topic in {each.topic: 0 for each in minute}]
    messages = heapq.merge(*(minutes_of(each, 60) for each in topics), key=lambda each: each.log_ns)
    rig.write(lab.source / "long.mcap", messages, chunk_size=1 << 20)
    lab.stages()
    [episode_id] = lab.episodes()["episode_id"]
    with browsing(root) as (server, page):
        load(page, "episodes", "tbody a")
        show(
            "an episode of an hour, first loaded in Chromium",
            lambda _: load(page, f"episodes/{episode_id}", ".uplot"),
            1,
        )
        path = f"/api/episodes/{episode_id}/pictures"
        show(
            "pictures from anywhere in it",
            lambda k: server.ask(path, source="cameras.top", start=20_000 * k + 999, count=8),
        )


if __name__ == "__main__":
    for part in (catalog, status, playback, hour):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder))
