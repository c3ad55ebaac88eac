"""Chromium, and what tests do with the viewer's page in it."""

import base64
import io
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from checkout import needed

expect.set_options(timeout=60_000)


@contextmanager
def chromium():
    program = needed(Path(shutil.which("chromium") or "/usr/bin/chromium"))
    # Playwright itself turns off Chromium's background networking and updates.
    flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


@contextmanager
def window(browser, url):
    """Its tabs share their storage. An error of a script in any of them fails the test."""
    problems = []
    with browser.new_context(base_url=url, viewport={"width": 1280, "height": 900}) as context:
        context.on("weberror", lambda error: problems.append(error.error.stack))
        yield context
    assert problems == []


def visit(page, path, heading):
    page.goto(f"/#/{path}")
    arrive(page, heading)


def arrive(page, heading):
    expect(page.locator("main:not([inert]) h1")).to_have_text(heading)


def step_of(page):
    return page.get_by_role("spinbutton", name="Step")


def screens(page):
    """The step, and what each camera's canvas holds at the same instant."""
    step, *urls = page.evaluate(
        "[document.querySelector('[aria-label=Step]').value,"
        " ...[...document.querySelectorAll('.cameras canvas')].map((each) => each.toDataURL())]"
    )
    files = (io.BytesIO(base64.b64decode(url.partition(",")[2])) for url in urls)
    return int(step), [np.asarray(Image.open(each).convert("RGB")) for each in files]


def saved(page):
    """Wait until every key has acted and every change is stored."""
    expect(page.locator("#waiting")).to_have_js_property("hidden", True, timeout=300_000)
    expect(page.locator("#saving")).to_have_text("All saved", timeout=300_000)


def lane(page, name):
    return page.locator(".timeline .lane", has=page.locator(f"> :first-child > :text-is('{name}')"))


def drag(page, track, steps, start, end):
    """From one step to another, along a track that shows so many steps."""
    box = track.bounding_box()
    x_start, x_end = (box["x"] + 1 + (box["width"] - 2) * step / (steps - 1) for step in (start, end))
    page.mouse.move(x_start, y := box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(x_end, y, steps=3)
    page.mouse.up()
