"""Describes Teams to the gateway, without importing the adapter."""

from channels.teams.settings import TeamsSettings
from config.platform import AppDetails, Platform


def _load_adapter() -> type:
    from channels.teams.adapter import TeamsChannel

    return TeamsChannel


def _app_package(settings: TeamsSettings, details: AppDetails) -> bytes:
    from channels.teams.package import app_package

    return app_package(settings, details)


PLATFORM = Platform(
    TeamsSettings,
    _load_adapter,
    variables={"app_id": "TEAMS_APP_ID", "app_secret": "TEAMS_APP_SECRET", "tenant_id": "TEAMS_TENANT_ID"},
    app_package=_app_package,
)
