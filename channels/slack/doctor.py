"""Compares the scopes that the bot token has with those that the bot uses."""

from channels.slack.errors import missing_scope
from channels.slack.settings import SlackSettings
from config.finding import Finding

SCOPES = {
    "chat:write": "answer at all",
    "im:history": "hear direct messages",
    "im:write": "write to approvers and admins in private",
    "app_mentions:read": "hear mentions where it cannot read the history",
    "channels:history": "read earlier messages in public channels",
    "groups:history": "read earlier messages in private channels",
    "mpim:history": "read earlier messages in group messages",
    "channels:read": "see that a schedule's owner has left a public channel",
    "groups:read": "see that a schedule's owner has left a private channel",
    "mpim:read": "see that a schedule's owner has left a group message",
    "users:read": "learn names, or admit people by workspace or chat",
    "usergroups:read": "name user groups, or make roles of them",
    "files:read": "read files",
    "files:write": "send files",
    "reactions:read": "take a thumb up or down as feedback",
    "commands": "offer /draftwire",
    "assistant:write": "appear as an agent, with Slack's Stop button and suggested prompts",
}


def scope_findings(settings: SlackSettings, granted: set[str] | None) -> list[Finding]:
    if granted is None:
        return [Finding("warning", "Slack did not list the token's scopes, so they were not checked")]
    admits_by_standing = settings.allow_workspaces or settings.allow_chats
    essential = {"chat:write", "users:read"} if admits_by_standing else {"chat:write"}
    if settings.platform_roles:
        essential.add("usergroups:read")
    findings = [
        Finding("error" if scope in essential else "warning", f"the bot cannot {use}, as {missing_scope(scope)}")
        for scope, use in SCOPES.items()
        if scope not in granted
    ]
    return findings or [Finding("ok", "the bot token has every scope")]
