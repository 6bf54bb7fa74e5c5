"""Makes every path in the settings absolute, and reads the prompts. What is missing is added to `mistakes`."""

import shutil
from pathlib import Path

from pydantic import SecretStr

from config.loading.variables import UnreadableSource, Variables
from config.mistakes import Key, Mistake
from config.schema.agents import AgentSettings
from config.schema.channels import ChannelSettings
from config.schema.knowledge import KnowledgeSettings
from config.schema.root import Settings, StorageSettings
from config.schema.speech import SpeechSettings
from config.schema.tools import ToolSettings


def with_files(settings: Settings, variables: Variables, mistakes: list[Mistake]) -> Settings:
    storage = _storage(settings.storage, variables)
    sections = {
        "agents": {name: _agent(name, agent, variables, mistakes) for name, agent in settings.agents.items()},
        "tools": _tools(settings.tools, variables, mistakes),
        "knowledge": {
            name: _knowledge(name, folder, storage, variables, mistakes) for name, folder in settings.knowledge.items()
        },
        "storage": storage,
        "channels": {name: _channel(name, each, variables, mistakes) for name, each in settings.channels.items()},
        "speech": _speech(settings.speech, variables, mistakes),
    }
    return settings.model_copy(update=sections)


def _agent(name: str, agent: AgentSettings, variables: Variables, mistakes: list[Mistake]) -> AgentSettings:
    if agent.system_prompt_file:
        file = variables.path(agent.system_prompt_file)
        try:
            prompt = variables.read(file, str(file)).strip()
            if not prompt:
                raise UnreadableSource(f"{file} is empty")
            agent = agent.model_copy(update={"system_prompt_file": file, "system_prompt": prompt})
        except UnreadableSource as error:
            mistakes.append(Mistake(("agents", name, "system_prompt_file"), str(error)))
    if agent.skills:
        agent = agent.model_copy(
            update={"skills": _folder(agent.skills, ("agents", name, "skills"), variables, mistakes)}
        )
    if agent.type == "acp" and agent.cwd:
        program = _program(agent.command, ("agents", name, "command"), variables, mistakes)
        agent = agent.model_copy(update={"cwd": variables.path(agent.cwd), "command": program})
    return agent


def _knowledge(
    name: str, folder: KnowledgeSettings, storage: StorageSettings, variables: Variables, mistakes: list[Mistake]
) -> KnowledgeSettings:
    key = ("knowledge", name, "path")
    path = _folder(folder.path, key, variables, mistakes)
    own = (variables.folder, storage.sqlite_folder)
    if any(each and each.resolve().is_relative_to(path.resolve()) for each in own):
        mistakes.append(Mistake(key, "holds the configuration or the store; give the documents a folder of their own"))
    return folder.model_copy(update={"path": path})


def _folder(written: Path, key: Key, variables: Variables, mistakes: list[Mistake]) -> Path:
    path = variables.path(written)
    if not path.is_dir():
        # Asking for it as a file has it watched, so the settings are loaded again once it is made.
        is_file = variables.exists(path)
        mistakes.append(Mistake(key, f"{path} is a file; name its folder" if is_file else f"there is no folder {path}"))
    return path


def _tools(tools: ToolSettings, variables: Variables, mistakes: list[Mistake]) -> ToolSettings:
    python = {
        name: _function(target, ("tools", "python", name), variables, mistakes) for name, target in tools.python.items()
    }
    mcp = {}
    for name, server in tools.mcp.items():
        command = server.command and _program(server.command, ("tools", "mcp", name, "command"), variables, mistakes)
        mcp[name] = server.model_copy(update={"cwd": variables.path(server.cwd or "."), "command": command})
    return tools.model_copy(update={"python": python, "mcp": mcp})


def _channel(name: str, channel: ChannelSettings, variables: Variables, mistakes: list[Mistake]) -> ChannelSettings:
    if not channel.screen:
        return channel
    screen = _function(channel.screen, ("channels", name, "screen"), variables, mistakes)
    return channel.model_copy(update={"screen": screen})


def _function(target: str, key: Key, variables: Variables, mistakes: list[Mistake]) -> str:
    module, _, function = target.rpartition(":")
    if not module.endswith(".py"):
        return target
    file = variables.path(module)
    if not variables.exists(file):
        mistakes.append(Mistake(key, f"there is no file {file}"))
    return f"{file}:{function}"


def _storage(storage: StorageSettings, variables: Variables) -> StorageSettings:
    if storage.cache_dir:
        storage = storage.model_copy(update={"cache_dir": variables.path(storage.cache_dir)})
    scheme, _, database = storage.url.get_secret_value().partition(":///")
    if not scheme.startswith("sqlite"):
        return storage
    return storage.model_copy(update={"url": SecretStr(f"sqlite:///{variables.path(database)}")})


def _speech(speech: SpeechSettings, variables: Variables, mistakes: list[Mistake]) -> SpeechSettings:
    """A local model is given by its published name or by its folder."""
    if not speech.transcribe or speech.transcribe.type != "local":
        return speech
    folder = variables.path(speech.transcribe.model)
    if folder.is_dir():
        return speech.model_copy(update={"transcribe": speech.transcribe.model_copy(update={"model": str(folder)})})
    if speech.transcribe.model.startswith((".", "/", "~")):
        mistakes.append(Mistake(("speech", "transcribe", "model"), f"there is no folder {folder}"))
    return speech


def _program(written: str, key: Key, variables: Variables, mistakes: list[Mistake]) -> str:
    command = str(variables.path(written)) if "/" in written else written
    if " " in written and not shutil.which(command):
        mistakes.append(Mistake(key, "name the program alone, and the rest in `args`"))
    return command
