"""The zip file that installs the bot in Teams: a manifest and two icons."""

import io
import json
import time
import zipfile

from PIL import Image, ImageDraw

from channels.teams.settings import TeamsSettings
from config.payloads import Json
from config.platform import AppDetails

SCHEMA = "1.29"
SCOPES = ["personal", "groupChat", "team"]
MAX_COMMANDS = 12
MAX_NAME = 30
ACCENT = "#3454D1"
HISTORY_PERMISSIONS = ("ChannelMessage.Read.Group", "ChatMessage.Read.Chat")
"""With these Teams also delivers the messages that do not mention the bot."""


def app_package(settings: TeamsSettings, details: AppDetails) -> bytes:
    if not 0 < len(details.name.strip()) <= MAX_NAME:
        raise ValueError(f"Teams takes a name of 1 to {MAX_NAME} characters")
    with zipfile.ZipFile(package := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", json.dumps(_manifest(settings, details), indent=2))
        archive.writestr("color.png", _icon(192, ACCENT))
        archive.writestr("outline.png", _icon(32, "#FFFFFF00"))
    return package.getvalue()


def _manifest(settings: TeamsSettings, details: AppDetails) -> Json:
    # Help stays in the menu, because it lists the commands that do not fit.
    names = sorted(details.commands, key=lambda name: name != "help")[:MAX_COMMANDS]
    commands = [{"title": f"!{name}", "description": details.commands[name]} for name in names]
    day, second = divmod(int(time.time()), 86_400)
    description = "Answers questions in chats and channels."
    manifest: Json = {
        "$schema": f"https://developer.microsoft.com/json-schemas/teams/v{SCHEMA}/MicrosoftTeams.schema.json",
        "manifestVersion": SCHEMA,
        # Teams takes an update only if its version is higher.
        "version": f"1.{day}.{second}",
        "id": settings.app_id,
        "name": {"short": details.name},
        "description": {"short": description, "full": f"{description} Mention it, or write to it in private."},
        "developer": {"name": details.name}
        | dict.fromkeys(("websiteUrl", "privacyUrl", "termsOfUseUrl"), details.website),
        "icons": {"color": "color.png", "outline": "outline.png"},
        "accentColor": ACCENT,
        "supportsChannelFeatures": "tier1",
        "bots": [
            {
                "botId": settings.app_id,
                "scopes": SCOPES,
                "supportsFiles": True,
                "commandLists": [{"scopes": SCOPES, "commands": commands}],
            }
        ],
    }
    if settings.read_history or any(scope.respond in ("thread", "always") for _, scope in settings.scopes()):
        permissions = [{"name": name, "type": "Application"} for name in HISTORY_PERMISSIONS]
        manifest["webApplicationInfo"] = {"id": settings.app_id, "resource": f"api://botid-{settings.app_id}"}
        manifest["authorization"] = {"permissions": {"resourceSpecific": permissions}}
    return manifest


def _icon(size: int, background: str) -> bytes:
    """Three white lines of text, the last of them unfinished."""
    image = Image.new("RGBA", (size, size), background)
    unit = size // 16
    for top, end in ((4, 12), (7, 12), (10, 9)):
        ImageDraw.Draw(image).rounded_rectangle((4 * unit, top * unit, end * unit, (top + 1.5) * unit), unit, "white")
    image.save(png := io.BytesIO(), "PNG")
    return png.getvalue()
