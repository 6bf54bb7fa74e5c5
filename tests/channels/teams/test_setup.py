"""From no app to a running bot: the keys, the package and `doctor`."""

import ast
import io
import json
import zipfile
from pathlib import Path

import pytest
from jsonschema import Draft4Validator
from PIL import Image
from typer.testing import CliRunner

import channels.teams
import draftwire.channels
from channels.contract.bot import channel_for
from channels.errors import Misconfigured
from gateway.cli import app
from tests.channels.teams.judges import installed
from tests.daemon import Daemon
from tests.fakes.teams import OTHER_TENANT, SECRET, TENANT

KEYS = {"app_id": OTHER_TENANT.upper(), "app_secret": SECRET, "tenant_id": TENANT, "allow_from": [TENANT]}


def run(tmp_path, channels, *arguments):
    path = Daemon(tmp_path, {"providers": {"main": {"model": "m"}}, "channels": channels}).path
    return CliRunner().invoke(app, [*arguments, "--config", str(path)])


@pytest.mark.parametrize("read_history", [False, True])
def test_the_package_passes_microsofts_schema(tmp_path, monkeypatch, read_history):
    monkeypatch.chdir(tmp_path)
    result = run(tmp_path, {"teams": KEYS | {"read_history": read_history}}, "teams", "package")
    assert result.exit_code == 0, result.output
    with zipfile.ZipFile(tmp_path / "teams-app.zip") as package:
        manifest = json.loads(text := package.read("manifest.json"))
        colour, outline = (Image.open(io.BytesIO(package.read(manifest["icons"][key]))) for key in ("color", "outline"))
    assert (colour.size, outline.size) == ((192, 192), (32, 32))
    assert {pixel for _, pixel in outline.getcolors()} == {(255, 255, 255, 255), (255, 255, 255, 0)}
    assert manifest["bots"][0]["botId"] == OTHER_TENANT and SECRET.encode() not in text
    assert {"!help", "!stop", "!new"} <= {each["title"] for each in manifest["bots"][0]["commandLists"][0]["commands"]}
    assert (manifest["supportsChannelFeatures"], "authorization" in manifest) == ("tier1", read_history)
    schema = installed("build/json-schemas/teams/v1.29/MicrosoftTeams.schema.json").read_text(encoding="utf-8-sig")
    Draft4Validator(json.loads(schema)).validate(manifest)


@pytest.mark.parametrize(
    ("channels", "arguments", "cause"),
    [
        ({"web": {}}, ["teams", "package"], "no channel of the type teams"),
        ({"teams": KEYS}, ["teams", "package", "--channel", "other"], "--channel: teams"),
        ({"teams": KEYS}, ["teams", "package", "--name", "x" * 31], "1 to 30 characters"),
        ({"teams": KEYS | {"app_secret": TENANT}}, ["check"], "copy the secret's Value"),
        ({"teams": KEYS | {"tenant_id": "botframework.com"}}, ["check"], "expected an id"),
        ({"teams": KEYS | {"service_urls": ["http://smba.example/"]}}, ["check"], "must begin with https://"),
    ],
)
def test_a_mistake_is_named(tmp_path, channels, arguments, cause):
    result = run(tmp_path, channels, *arguments)
    assert result.exit_code == 2 and cause in result.output


@pytest.mark.parametrize(
    ("settings", "fault", "cause"),
    [
        ({"app_id": OTHER_TENANT}, None, "no app with this app_id"),
        ({"tenant_id": OTHER_TENANT}, None, "no tenant has this tenant_id"),
        ({"issuer": "https://api.botframework.us"}, None, "issuer"),
        ({}, 7000222, "app_secret has expired"),
        ({}, 7000229, "no service principal"),
    ],
)
async def test_signing_in_names_the_cause(teams, settings, fault, cause):
    teams.sign_in_fault, channel = fault, channel_for(teams, **settings)
    with pytest.raises(Misconfigured, match=cause):
        await channel.open()
    await channel.close()


async def test_doctor_names_a_missing_permission_and_a_wrong_clock(teams, connect):
    bot = await connect(roles={"staff": [OTHER_TENANT]})
    assert {finding.level for finding in await bot.channel.diagnose()} == {"ok"}
    teams.permissions.remove("GroupMember.Read.All")
    bot.channel._api.clock_ahead_s = -400
    clock, permission = [finding.message for finding in await bot.channel.diagnose() if finding.level != "ok"]
    assert "off by 400 s" in clock and "GroupMember.Read.All" in permission


@pytest.mark.parametrize(
    ("fault", "cause"), [((401, "BotNotRegistered"), "register a bot"), ((403, "InvalidBotApiHost"), "wrong cloud")]
)
async def test_doctor_names_an_app_that_teams_does_not_take(teams, connect, fault, cause):
    bot, teams.connector_fault = await connect(), fault
    [error] = [finding.message for finding in await bot.channel.diagnose() if finding.level == "error"]
    assert cause in error


def test_the_adapter_uses_only_what_a_plug_in_could():
    imported = {
        alias.name
        for path in Path(channels.teams.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom)
        and node.module.startswith(("channels", "config", "gateway", "providers"))
        and not node.module.startswith("channels.teams")
        for alias in node.names
    }
    assert "Channel" in imported and imported - set(draftwire.channels.__all__) == set()
