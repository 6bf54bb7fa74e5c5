"""The manual's recipes, as they are printed, against stand-ins for SearXNG and OpenAI's images route."""

import base64
import re
from io import BytesIO
from pathlib import Path

import pytest
from aiohttp import web
from PIL import Image
from ruamel.yaml import YAML

from tests.fakes.model import Answer
from tests.fakes.server import LoopbackServer
from tests.gateway.desk import open_desk  # noqa: F401

PAGE = (Path(__file__).parents[3] / "docs/guides/recipes.md").read_text(encoding="utf-8")
KEY = "sk-images-0123456789"


class Services(LoopbackServer):
    def routes(self):
        return [
            web.get("/search", self._search),
            web.get("/tides", self._page),
            web.post("/images/generations", self._draw),
        ]

    async def _search(self, request):
        assert dict(request.query) == {"q": "tides & moon", "format": "json"}
        return web.json_response({"results": [{"url": f"{self.url}/tides", "title": "Tides", "content": "High…"}]})

    async def _page(self, request):
        return web.Response(text="High water is at noon.")

    async def _draw(self, request):
        from openai.types import ImageGenerateParams, ImageModel, ImagesResponse

        body = await request.json()
        assert request.headers["Authorization"] == f"Bearer {KEY}"
        assert body["model"] in ImageModel.__args__
        assert all(set(body) <= set(each.__annotations__) for each in ImageGenerateParams.__args__)
        if not body["prompt"]:
            return web.json_response({"detail": "The prompt is empty."}, status=400)
        Image.new("RGB", (64, 64), "red").save(picture := BytesIO(), body["output_format"])
        image = {"b64_json": base64.b64encode(picture.getvalue()).decode()}
        return web.json_response(ImagesResponse(created=1, data=[image]).to_dict())


@pytest.fixture
async def services(monkeypatch):
    async with Services() as server:
        for name, value in {"SEARXNG_URL": server.url, "IMAGES_URL": server.url, "OPENAI_API_KEY": KEY}.items():
            monkeypatch.setenv(name, value)
        yield server


def recipe(name, folder):
    code, text = next(
        each for each in re.findall(r"```python\n(.*?)```.*?```yaml\n(.*?)```", PAGE, re.S) if f"def {name}" in each[0]
    )
    (folder / "my_tools.py").write_text(code)
    return YAML(typ="safe").load(text.replace("my_tools.py", str(folder / "my_tools.py")))


async def test_web_search(services, open_desk, model, tmp_path):  # noqa: F811
    sections = recipe("web_search", tmp_path)
    sections["tools"]["fetch_url"] = {"allow_networks": ["127.0.0.1/32"]}
    desk = await open_desk(**sections)
    search = Answer(calls=[("web_search", {"query": "tides & moon"})])
    model.script = [search, Answer(calls=[("fetch_url", {"url": f"{services.url}/tides"})]), search, Answer(["Noon."])]
    await desk.ask("When is high water?")
    found, page, again = (each["content"] for each in model.requests[-1]["messages"] if each["role"] == "tool")
    assert found == again == f'["{services.url}/tides"]'
    assert "High water is at noon." in page


async def test_image_generation(services, open_desk, model, tmp_path):  # noqa: F811
    desk = await open_desk(**recipe("draw", tmp_path))
    attempts = [Answer(calls=[("draw", {"prompt": prompt})]) for prompt in ("", "A red square")]
    model.script = [*attempts, Answer(["Here it is."])]
    await desk.ask("Draw a red square.", user="U012AB3CD")
    assert "The prompt is empty." in model.requests[1]["messages"][-1]["content"]
    assert any("picture.jpg" in shown for shown in desk.shown())
