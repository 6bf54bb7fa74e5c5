"""Loads the settings from a YAML file or, where there is none, from the usual variables."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from config.loading.document import ConfigDocument, Unparsable, read_document
from config.loading.environment import Environment
from config.loading.openings import openings
from config.loading.paths import with_files
from config.loading.rules import broken_rules, sign_in_mistakes, unpriced_models
from config.loading.validation import validate
from config.loading.variables import Stamp, Variables
from config.loading.warnings import warnings_about
from config.mistakes import ConfigError, Mistake, Position, describe
from config.platform import Platforms
from config.plugins import with_settings_tried
from config.schema.agents import AgentSettings
from config.schema.root import TOUR, Settings

DEFAULT_FILE = Path("draftwire.yaml")
MISNAMED_FILES = ("draftwire.yml", "draftwire.yaml.txt", "draftwire.yml.txt", "Draftwire.yaml", "Draftwire.yml")
"""To start without such a file would be to start without its token and its rules."""


@dataclass(frozen=True)
class Loaded:
    settings: Settings
    path: Path | None = None
    notes: tuple[str, ...] = ()
    """What was chosen where there is no file."""
    warnings: tuple[str, ...] = ()
    stamps: Mapping[Path, Stamp] = field(default_factory=dict)

    @property
    def watched(self) -> tuple[Path, ...]:
        """The files that the settings came from, or would come from if they existed."""
        return tuple(self.stamps)


def named_file(path: Path | None) -> Path | None:
    name = path or os.environ.get("DRAFTWIRE_CONFIG")
    return Path(name) if name else None


def load(path: Path | None, platforms: Platforms) -> Loaded:
    """With no path: `DRAFTWIRE_CONFIG`, else `draftwire.yaml` if present, else the variables. Raises `ConfigError`."""
    named = named_file(path)
    # Links stay unresolved: Kubernetes updates a ConfigMap by swapping one.
    file = (named or DEFAULT_FILE).absolute()
    variables = Variables(file.parent)
    mistakes = variables.read_dotenv()
    path = file if named or variables.exists(file) else None
    if path:
        try:
            document = read_document(path, variables)
        except Unparsable as error:
            mistakes.append(Mistake((), str(error), Position(str(path), error.line)))
            raise ConfigError(describe(mistakes, {}), tuple(variables.stamps)) from None
    else:
        document = ConfigDocument({(): Position("environment")})
        for misnamed in filter(variables.exists, map(file.with_name, MISNAMED_FILES)):
            remedy = f"name it {file.name}, or pass it with --config"
            mistakes.append(Mistake((), f"this file is not read; {remedy}", Position(str(misnamed))))
    token_written_at = document.places.get(("server", "token"))
    environment = Environment(variables, document)
    environment.add_defaults()
    if token_written_at and not document.data["server"].get("token"):
        # Looking for the variable made that the key's place, but it is the file that needs mending.
        document.places["server", "token"] = token_written_at
    if not path:
        environment.add_channels(platforms)
        provider = "main" if environment.add_model() else TOUR
        document.data["agents"] = {"default": {"provider": provider, "tools": ["current_time"]}}

    platforms = with_settings_tried(platforms, document.data.get("channels"))
    settings, invalid = validate(document.data, platforms)
    mistakes += document.mistakes
    mistakes += _unexplained(invalid, mistakes)
    settings = _with_default_agent(settings, document)
    mistakes += _unexplained(list(broken_rules(settings, document.data)), mistakes)
    settings = with_files(settings, variables, mistakes)
    # These rules read many keys, and would be misled by the absence of one that had a mistake.
    mistakes = mistakes or [
        *openings(settings, file, token_is_written=bool(token_written_at)),
        *sign_in_mistakes(settings),
        *unpriced_models(settings),
    ]
    if mistakes:
        raise ConfigError(describe(mistakes, document.places), tuple(variables.stamps))
    warnings = list(warnings_about(settings, platforms))
    if path and not settings.providers and not any(agent.is_outside for agent in settings.agents.values()):
        warnings.append(Mistake(("providers",), "there is no model, so a scripted tour answers"))
    described = tuple(describe(warnings, document.places))
    return Loaded(settings, path, tuple(environment.notes), described, variables.stamps)


def _unexplained(found: list[Mistake], earlier: list[Mistake]) -> list[Mistake]:
    """Leaves out what only follows from an earlier mistake at or under the same key."""
    explained = {mistake.key[:n] for mistake in earlier for n in range(1, len(mistake.key) + 1)}
    return [mistake for mistake in found if mistake.key not in explained]


def _with_default_agent(settings: Settings, document: ConfigDocument) -> Settings:
    if document.data.get("agents") or len(settings.providers) > 1:
        return settings
    agent = AgentSettings(provider=next(iter(settings.providers), TOUR))
    return settings.model_copy(update={"agents": {"default": agent}})
