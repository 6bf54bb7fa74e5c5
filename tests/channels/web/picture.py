"""Takes docs/activity.png from a real daemon, with a scripted model and the fake Telegram.

uv run python -m tests.channels.web.picture
"""

import asyncio
import io
import shutil
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from PIL import Image
from playwright.async_api import async_playwright

from tests.channels.web.site import sites
from tests.fakes.model import Answer, FakeModel
from tests.fakes.platform import Place
from tests.fakes.telegram import FakeTelegram
from tests.outcomes import replied

OUTPUT = Path(__file__).parents[3] / "docs" / "activity.png"
TOKEN = "a-token-for-the-picture"
SIZE = {"width": 660, "height": 640}
QUESTIONS = [
    (102, "Summarise this week's incidents", [Answer(status=503)]),
    (103, "Draft a note about the office move", [Answer(["We move on Monday."])]),
    (101, "What time is it?", [Answer(calls=[("current_time", {})]), Answer(["It is time for a break."])]),
]


@asynccontextmanager
async def signed_in():
    """Gives the site and a browser's page, after a few messages have gone well and badly."""
    with tempfile.TemporaryDirectory() as home:
        async with FakeModel() as model, FakeTelegram() as telegram, sites(Path(home), model, show_log=False) as start:
            site = await start(
                server={"admin_token": TOKEN},
                providers={"main": {"max_retries": 0, "model": "demo"}},
                prices={"demo": {"input_usd_per_mtok": 3, "output_usd_per_mtok": 15}},
                channels={"telegram": telegram.config() | {"allow_from": ["*"], "deny_from": ["104"]}},
            )
            await telegram.say("Let me in", Place(104), user=104)
            for count, (user, text, answers) in enumerate(QUESTIONS, 1):
                model.script = answers
                await telegram.say(text, Place(user), user=user)
                await replied(site, count)
            async with async_playwright() as playwright:
                browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
                headers = {"Authorization": f"Bearer {TOKEN}"}
                yield site, await browser.new_page(viewport=SIZE, color_scheme="dark", extra_http_headers=headers)


async def main():
    async with signed_in() as (site, page):
        await page.goto(f"{site.url}/activity")
        await (entry := page.get_by_role("link", name="What time")).wait_for()
        shots = [await page.screenshot()]
        await entry.click()
        await page.get_by_text("Wrote to the chat").wait_for()
        shots.append(await page.screenshot())
    picture = Image.new("RGB", (2 * SIZE["width"] + 2, SIZE["height"]), "grey")
    for number, shot in enumerate(shots):
        picture.paste(Image.open(io.BytesIO(shot)), (number * (SIZE["width"] + 2), 0))
    picture.quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(OUTPUT, optimize=True)


if __name__ == "__main__":
    asyncio.run(main())
