"""What `draftwire doctor` checks once the bot has signed in and has read the signing keys."""

from channels.errors import ChannelError, Misconfigured, Unavailable
from channels.inbound import Route
from channels.teams.api import Api, conversation_path
from channels.teams.settings import TeamsSettings
from channels.teams.verification import CLOCK_TOLERANCE_S
from config.finding import Finding

GROUP_PERMISSIONS = {"User.ReadBasic.All": "users", "GroupMember.Read.All": "groups"}
"""Each with a list that it lets an app read."""


async def findings(name: str, settings: TeamsSettings, api: Api) -> list[Finding]:
    found = [Finding("ok", f"the bot's messaging endpoint must be https://<your host>/webhooks/{name}")]
    found += await _registration(api)
    if (error_s := abs(api.clock_ahead_s)) > CLOCK_TOLERANCE_S:
        found.append(Finding("error", f"this machine's clock is off by {error_s:.0f} s, so Teams' tokens are refused"))
    if settings.platform_roles:
        found += [await _permission(api, *each) for each in GROUP_PERMISSIONS.items()]
    if not settings.read_history:
        found.append(Finding("ok", "read_history is off, so the bot cannot read the earlier messages of a thread"))
    if any(scope.respond in ("thread", "always") for _, scope in settings.scopes()):
        remedy = "install a package that `draftwire teams package` has written from this file"
        found.append(Finding("ok", f"`respond` needs messages that do not mention the bot: {remedy}"))
    return found


async def _registration(api: Api) -> list[Finding]:
    """An app signs in whether or not it is a bot. So Teams is asked about a chat, which need not exist."""
    nowhere = Route("a:doctor")
    try:
        await api.connector("GET", nowhere, f"{conversation_path(nowhere)}/pagedmembers")
    except ChannelError as error:
        if isinstance(error, Misconfigured | Unavailable):
            return [Finding("error", f"the bot cannot write to Teams: {error}")]
    return []


async def _permission(api: Api, permission: str, listing: str) -> Finding:
    lacking = f"grant the app the Graph application permission {permission}, with an administrator's consent"
    try:
        await api.graph(f"{listing}?$top=1&$select=id", lacking)
    except ChannelError as error:
        return Finding(
            "warning",
            f"Entra groups give no right, and a role in `deny_from` refuses all: {error}",
        )
    return Finding("ok", f"the app has {permission}")
