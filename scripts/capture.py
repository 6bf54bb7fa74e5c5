"""Records docs/streaming.gif: the scripted tour in the web chat, in Chromium, at its real speed.

uv run python scripts/capture.py
"""

import io
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from urllib.request import urlopen

from PIL import Image
from playwright.sync_api import Page, sync_playwright

OUTPUT = Path(__file__).parents[1] / "docs" / "streaming.gif"
FRAME_S = 0.08
LAST_FRAME_MS = 3000
TIMEOUT_S = 30
Frame = tuple[float, bytes]


@contextmanager
def daemon() -> Iterator[str]:
    """`draftwire run` in an empty folder, with no key in its environment. Gives its address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    # The tour names the command as it was found, and the picture should show no path of this machine.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {"PATH": path, "DRAFTWIRE_PORT": str(port)}

    def ready() -> bool:
        with suppress(OSError), urlopen(f"{url}/readyz", timeout=1):
            return True
        return False

    with tempfile.TemporaryDirectory() as home, subprocess.Popen(["draftwire", "run"], cwd=home, env=env) as process:
        try:
            repeat(lambda: None, until=ready)
            yield url
        finally:
            process.terminate()


def repeat(action: Callable[[], object], *, until: Callable[[], bool]) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while not until():
        if (began_at := time.monotonic()) > deadline:
            sys.exit(f"capture: nothing happened in {TIMEOUT_S} s")
        action()
        time.sleep(max(0, began_at + FRAME_S - time.monotonic()))


def record(page: Page) -> list[Frame]:
    frames: list[Frame] = []

    def shoot() -> None:
        frames.append((time.monotonic(), page.screenshot()))

    page.get_by_text("Say something").wait_for()
    for letter in "Show me around":
        page.keyboard.type(letter)
        shoot()
    page.keyboard.press("Enter")
    repeat(shoot, until=page.locator(".message:not(.draft)").is_visible)
    shoot()
    return frames


def save(frames: list[Frame]) -> None:
    images = [Image.open(io.BytesIO(png)).convert("RGB") for _, png in frames]
    # One palette and no dithering, so that a frame stores only what changed.
    palette = images[-1].quantize(128, Image.Quantize.MAXCOVERAGE)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    durations = [round((later - earlier) * 100) * 10 for (earlier, _), (later, _) in pairwise(frames)]
    first.save(OUTPUT, save_all=True, append_images=rest, duration=[*durations, LAST_FRAME_MS], loop=0, optimize=True)
    print(f"{OUTPUT.name}: {len(frames)} frames, {OUTPUT.stat().st_size // 1000} kB")


def main() -> None:
    with daemon() as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 800, "height": 560}, color_scheme="dark")
        page.goto(url)
        frames = record(page)
    save(frames)


if __name__ == "__main__":
    main()
