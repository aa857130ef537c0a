"""Times `armcuda view` in Chromium, from a control's change to the frame that shows all of it."""

import argparse
import shutil
import statistics
import subprocess
import sys

from playwright.sync_api import sync_playwright

VIEW = 1280, 720
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-sync",
    "--disable-component-update",
]
# Each value is new, so that no result comes from the page's store of pieces.
CHANGES = {
    "strength": ("#strength", [0.95, 0.9, 0.85, 0.8, 0.75, 0.7, 0.65]),
    "eta": ("#dial", range(50, 57)),
    "budget": ("#dial", range(90, 97)),
}
TIMED_CHANGE = """async ([selector, value]) => {
  const frame = () => new Promise(requestAnimationFrame);
  const [slider, pane] = [selector, ".pane"].map((each) => document.querySelector(each));
  const start = performance.now();
  slider.value = value;
  slider.dispatchEvent(new Event("input"));
  await frame();
  do await frame(); while (pane.ariaBusy === "true");
  return performance.now() - start;
}"""


def measure(page, scale: int, wipe: bool) -> None:
    page.reload()
    page.wait_for_selector(".pane[aria-busy=false]")
    page.click("#model")
    page.get_by_role("button").filter(has=page.get_by_text("restore", exact=True)).click()
    if not wipe:
        page.click("#wipe")
    page.click(f"#scales [value='{scale}']")
    for name, (selector, values) in CHANGES.items():
        if name != "strength":
            page.click(f"#dials [value={name}]")
        page.wait_for_timeout(100)
        page.wait_for_selector("#seconds:not(.outdated)")
        times = [page.evaluate(TIMED_CHANGE, [selector, value]) for value in values]
        print(f"x{scale} {name:9}{statistics.median(times):5.0f} ms, at most {max(times):.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture")
    parser.add_argument("--scale", type=int, nargs="+", default=[4, 2, 1])
    parser.add_argument("--wipe", action="store_true", help="leave half of the view to Lanczos")
    arguments = parser.parse_args()
    words = [sys.executable, "-m", "armcuda", "view", arguments.picture, "--no-browser"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            with sync_playwright() as driver:
                browser = driver.chromium.launch(
                    executable_path=shutil.which("chromium"), args=FLAGS
                )
                page = browser.new_page(viewport={"width": VIEW[0], "height": VIEW[1]})
                page.goto(server.stdout.readline())
                pane = page.wait_for_selector(".pane").bounding_box()
                width, height = 2 * VIEW[0] - pane["width"], 2 * VIEW[1] - pane["height"]
                page.set_viewport_size({"width": round(width), "height": round(height)})
                for scale in arguments.scale:
                    measure(page, scale, arguments.wipe)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
