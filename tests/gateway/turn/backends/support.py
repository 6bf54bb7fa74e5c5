import io

from PIL import Image

from config.schema.agents import AgentSettings
from config.schema.root import Settings
from gateway.app.doctor import examine
from tests.daemon import until


def photo():
    Image.new("RGB", (40, 40), "red").save(content := io.BytesIO(), "PNG")
    return "photo.png", "image/png", content.getvalue()


async def request_in(platform):
    """The message that asks for approval."""
    [shown] = await until(lambda: [shown for shown in platform.messages() if "Deny" in shown.buttons], 60)
    return shown


async def decide(platform, *, granted):
    request = await request_in(platform)
    await platform.click(request, next(iter(request.buttons)) if granted else "Deny")


async def doctor_says(agent, tmp_path):
    settings = Settings(agents={"it": AgentSettings(**agent)}, storage={"url": f"sqlite:///{tmp_path}/doctor.db"})
    [finding] = (await examine(settings))["agent it"]
    return finding
