"""The page as a user meets it, in one session of the Chromium on PATH."""

import io
import os
import shutil
import threading
from contextlib import ExitStack

import av
import numpy as np
import pytest
from page_support import page_of, save_patchy, served
from PIL import Image
from support import largest_difference

from armcuda import Upscaler, progress
from armcuda.pipeline import Pipeline

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
PATIENCE_MS = 60_000
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page on some files. No script may fail, and no request may go elsewhere."""
    faults = []

    def open_page(*named):
        address = stack.enter_context(served(stack.enter_context(page_of(tmp_path, *named))))
        tab = stack.enter_context(browser.new_page(viewport={"width": 900, "height": 560}))
        tab.set_default_timeout(PATIENCE_MS)
        tab.on("pageerror", faults.append)
        tab.on("request", lambda each: each.url.startswith(address) or faults.append(each.url))
        tab.goto(address)
        return tab

    with ExitStack() as stack:
        yield open_page
    assert not faults


def choose_model(tab, name):
    tab.click("#model")
    tab.locator("#models").get_by_text(name, exact=True).click()


def on_screen(tab, pane=0):
    """The middle 200 by 200 pixels of a pane, once its result is whole."""
    tab.evaluate("new Promise(requestAnimationFrame)")
    expect(tab.locator(".pane:not([aria-busy=false])")).to_have_count(0)
    box = tab.locator(".pane canvas").nth(pane).bounding_box()
    x, y = box["x"] + box["width"] // 2 - 100, box["y"] + box["height"] // 2 - 100
    shot = tab.screenshot(clip={"x": x, "y": y, "width": 200, "height": 200})
    return np.asarray(Image.open(io.BytesIO(shot)).convert("RGB"))


def around(picture, x, y):
    return np.asarray(picture)[y - 100 : y + 100, x - 100 : x + 100]


def test_the_screen_shows_the_results_own_pixels_through_pan_zoom_and_wipe(visit, tmp_path):
    pixels = save_patchy(tmp_path / "a.png", 300, 400)
    tab = visit(tmp_path / "a.png")
    expect(tab.locator("#model")).to_contain_text("Automatic: ")
    choose_model(tab, "plain")
    tab.check("#dials [value=budget]")
    tab.fill("#dial", "30")
    result = Upscaler("plain")(pixels, budget=0.3)
    tab.focus(".wipe")
    tab.keyboard.press("Home")
    assert largest_difference(on_screen(tab), around(result, 800, 600)) <= 1

    tab.mouse.move(300, 300)
    tab.mouse.down()
    tab.mouse.move(170, 210, steps=3)
    tab.mouse.up()
    assert largest_difference(on_screen(tab), around(result, 930, 690)) <= 1

    tab.keyboard.press("+")
    doubled = result.repeat(2, 0).repeat(2, 1)
    assert largest_difference(on_screen(tab), around(doubled, 1860, 1380)) <= 1

    tab.keyboard.press("1")
    tab.keyboard.down(" ")
    lanczos = Image.fromarray(pixels).resize((1600, 1200), Image.Resampling.LANCZOS)
    assert largest_difference(on_screen(tab), around(lanczos, 930, 690)) <= 1
    tab.keyboard.up(" ")

    tab.keyboard.press("n")
    choose_model(tab, "nearest")
    assert largest_difference(on_screen(tab, 0), around(result, 930, 690)) <= 1
    assert np.array_equal(on_screen(tab, 1), around(pixels.repeat(4, 0).repeat(4, 1), 930, 690))


def test_a_slow_model_shows_progress_and_is_dropped_for_the_next(visit, tmp_path, monkeypatch):
    region, dropped = Pipeline.region, threading.Event()

    def slow_restore(pipeline, *arguments):
        try:
            while pipeline.describe() == "restore x4":  # when it is chosen by name
                progress.report(0.5)
                threading.Event().wait(0.01)
        except BaseException:
            dropped.set()
            raise
        return region(pipeline, *arguments)

    monkeypatch.setattr(Pipeline, "region", slow_restore)
    save_patchy(tmp_path / "a.jpg", quality=30)
    tab = visit(tmp_path / "a.jpg")
    choose_model(tab, "restore")
    expect(tab.locator(".busy")).to_have_text("50%")
    choose_model(tab, "plain")
    expect(tab.locator(".pane[aria-busy=false] .after")).to_contain_text("plain x4")
    assert dropped.wait(60)


def test_dropped_files_keep_their_names_as_text_and_are_saved(visit, tmp_path, downloads):
    name = "a &amp; b.png" if os.name == "nt" else "<img src=x onerror=fail()> &amp; b.png"
    save_patchy(tmp_path / "a.png")
    tab = visit()
    expect(tab.get_by_text("Drop pictures or films here")).to_be_visible()
    files = [["bad.pdf", list(b"%PDF-1.7")], [name, list((tmp_path / "a.png").read_bytes())]]
    tab.evaluate(
        """(files) => {
          const dataTransfer = new DataTransfer();
          for (const [name, bytes] of files)
            dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
          dispatchEvent(new DragEvent("drop", { dataTransfer }));
        }""",
        files,
    )
    expect(tab.locator("#notices")).to_contain_text("bad.pdf: it is a PDF")
    expect(tab.locator("#name")).to_have_text(name)
    tab.fill("#size", "large")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("alert")).to_contain_text("size must be")
    tab.check("#scales [value='2']")
    expect(tab.locator("#command")).to_contain_text("--scale 2")
    tab.click("#save")
    expect(tab.locator("#lines")).to_contain_text("Done.")
    assert Image.open(downloads / "armcuda/scale2" / name).size == (200, 140)
    assert tab.locator("img").count() == 1  # the logo


def test_a_slider_picks_the_frame_of_a_film(visit, tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as film:
        track = film.add_stream("ffv1", 25, width=64, height=64)
        for level in (40, 80, 120, 160):
            film.mux(
                track.encode(av.VideoFrame.from_ndarray(np.full((64, 64, 3), level, np.uint8)))
            )
        film.mux(track.encode())
    tab = visit(tmp_path / "a.mkv")
    tab.click("#wipe")
    tab.fill("#time", "2")
    assert abs(on_screen(tab).mean() - 120) < 3
    tab.keyboard.press(",")
    assert abs(on_screen(tab).mean() - 80) < 3
