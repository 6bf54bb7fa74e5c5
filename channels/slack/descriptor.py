"""Describes Slack to the gateway, without importing the adapter."""

from channels.slack.settings import SlackSettings
from config.platform import Platform


def _load_adapter() -> type:
    from channels.slack.adapter import SlackChannel

    return SlackChannel


PLATFORM = Platform(
    SlackSettings, _load_adapter, variables={"bot_token": "SLACK_BOT_TOKEN", "app_token": "SLACK_APP_TOKEN"}
)
