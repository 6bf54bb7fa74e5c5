"""A history's images stay in the store, except while each is written to the model's server."""

import asyncio
import base64
import random
from io import BytesIO

from PIL import Image

from tests.daemon import until
from tests.fakes.model import Answer


def noise(edge):
    Image.frombytes("RGB", (edge, edge), random.Random(edge).randbytes(3 * edge**2)).save(buffer := BytesIO(), "PNG")
    return buffer.getvalue()


async def test_images_arrive_whole_and_hold_no_memory_while_the_model_answers(open_desk, model):
    desk, pictures = await open_desk(), [noise(edge) for edge in (400, 31, 32)]
    await desk.ask("look", files=[desk.file(f"{n}.png", each, "image/png") for n, each in enumerate(pictures)])
    model.respond = lambda body: Answer(["Still ", gate, "there"])
    gate = asyncio.Event()
    await desk.say("and now?")
    await until(lambda: len(model.requests) == 2)
    files = desk.services.memory.files
    async with files.hold(files.largest, "somebody else"):
        gate.set()
    await desk.idle()
    parts = [
        part for each in model.requests[1]["messages"] if isinstance(each["content"], list) for part in each["content"]
    ]
    sent = [part["image_url"]["url"] for part in parts if "image_url" in part]
    assert sent == [f"data:image/png;base64,{base64.b64encode(each).decode()}" for each in pictures]
