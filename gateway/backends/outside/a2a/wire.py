"""A2A's JSON in both versions: what is sent, and one shape for what comes back. No I/O."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple
from uuid import uuid4

from channels.files import File
from config.payloads import Json
from gateway.backends.outside.faults import AgentFault
from gateway.backends.outside.output import in_base64

Method = Literal["send", "stream", "get", "cancel"]
_METHODS = {"send": "SendMessage", "stream": "SendStreamingMessage", "get": "GetTask", "cancel": "CancelTask"}
_OLD_METHODS = {"send": "message/send", "stream": "message/stream", "get": "tasks/get", "cancel": "tasks/cancel"}
_KINDS = {"task": "task", "message": "message", "statusUpdate": "status-update", "artifactUpdate": "artifact-update"}


@dataclass(frozen=True, slots=True)
class AgentCard:
    name: str
    endpoint: str
    is_old: bool
    """It speaks 0.3, and not 1.0."""
    streams: bool
    input_modes: tuple[str, ...]
    tenant: str = ""

    @property
    def version(self) -> str:
        return "0.3" if self.is_old else "1.0"

    def accepts(self, media_type: str) -> bool:
        # Cards say `image/png` or `image/*`, and some just `image`.
        return any(fnmatchcase(media_type, mode if "/" in mode else f"{mode}/*") for mode in self.input_modes)

    def request(self, method: Method, params: Json) -> Json:
        name = (_OLD_METHODS if self.is_old else _METHODS)[method]
        tenant = {"tenant": self.tenant} if self.tenant else {}
        return {"jsonrpc": "2.0", "id": str(uuid4()), "method": name, "params": params | tenant}

    def message(self, text: str, files: Sequence[File], fields: Json) -> Json:
        """The parameters of `send` and `stream`."""
        message = {"messageId": str(uuid4())} | {key: value for key, value in fields.items() if value}
        if self.is_old:
            attached = [{"bytes": in_base64(file), "name": file.name, "mimeType": file.media_type} for file in files]
            parts: list[Json] = [{"kind": "text", "text": text}, *({"kind": "file", "file": each} for each in attached)]
            message |= {"kind": "message", "role": "user", "parts": parts}
        else:
            attached = [{"raw": in_base64(file), "filename": file.name, "mediaType": file.media_type} for file in files]
            message |= {"role": "ROLE_USER", "parts": [{"text": text}, *attached]}
        if self.streams:
            return {"message": message}
        # The task's id is needed at once, to stop the task or to rejoin it.
        return {
            "message": message,
            "configuration": {"blocking": False} if self.is_old else {"returnImmediately": True},
        }


def read_card(card: Json) -> AgentCard:
    interfaces = [
        (each.get("protocolBinding"), str(each.get("protocolVersion") or "1.0"), each["url"], each.get("tenant", ""))
        for each in card.get("supportedInterfaces") or ()
    ]
    if "url" in card:
        interfaces.append((card.get("preferredTransport", "JSONRPC"), "0.3", card["url"], ""))
        interfaces += [(each["transport"], "0.3", each["url"], "") for each in card.get("additionalInterfaces") or ()]
    usable = [each for each in interfaces if str(each[0]).upper() == "JSONRPC" and each[1].startswith(("0.", "1"))]
    if not usable:
        raise AgentFault("malformed", "its card offers no JSON-RPC interface of A2A 1.0 or 0.3")
    _, version, endpoint, tenant = min(usable, key=lambda each: each[1].startswith("0."))
    modes = [*card.get("defaultInputModes", ())]
    modes += [mode for skill in card.get("skills") or () for mode in skill.get("inputModes") or ()]
    streams = bool((card.get("capabilities") or {}).get("streaming"))
    return AgentCard(
        str(card.get("name", "")), endpoint, version.startswith("0."), streams, tuple(map(str, modes)), tenant
    )


class Payload(NamedTuple):
    text: str = ""
    files: tuple[File, ...] = ()


class Artifact(NamedTuple):
    id: str
    content: Payload
    append: bool


@dataclass(frozen=True, slots=True)
class Event:
    """A whole task, a bare message, or a change to a task."""

    task: str
    context: str
    state: str = ""
    """Spelt as in 0.3, such as `input-required`. Empty if the event does not give it."""
    said: Payload = field(default_factory=Payload)
    """The message that goes with the state."""
    artifacts: tuple[Artifact, ...] = ()
    stamp: str = ""
    """Tells one status of a task from the next, as far as the agent allows."""
    is_snapshot: bool = False


def read_event(result: Json) -> Event | None:
    """None for a kind of event that a later version has added."""
    kind, body = result.get("kind"), result
    for key in _KINDS.keys() & result.keys():
        kind, body = _KINDS[key], result[key]
    task, context = str(body.get("taskId") or ""), str(body.get("contextId") or "")
    if kind == "message":
        return Event(task, context, "" if task else "completed", _content(body["parts"]))
    if kind == "artifact-update":
        return Event(task, context, artifacts=(_artifact(body["artifact"], bool(body.get("append"))),))
    # In 1.0 the result of `get` is the task itself, with nothing around it.
    if "status" not in body:
        return None
    state = body["status"].get("state", "").removeprefix("TASK_STATE_").lower().replace("_", "-")
    message = body["status"].get("message") or {}
    said = _content(message.get("parts") or ()) if message.get("role") not in ("user", "ROLE_USER") else Payload()
    artifacts = tuple(_artifact(each, False) for each in body.get("artifacts") or ())
    stamp = f"{body['status'].get('timestamp', '')}{message.get('messageId', '')}{said.text}"
    return Event(task or str(body["id"]), context, state, said, artifacts, stamp, is_snapshot=kind != "status-update")


def _artifact(artifact: Json, append: bool) -> Artifact:
    return Artifact(str(artifact.get("artifactId", "")), _content(artifact.get("parts") or ()), append)


def _content(parts: Sequence[Json]) -> Payload:
    texts, files = [], []
    for part in parts:
        file = part.get("file") or part
        name, media_type = file.get("filename") or file.get("name"), file.get("mediaType") or file.get("mimeType")
        if "text" in part:
            texts.append(part["text"])
        elif "data" in part:
            texts.append(f"\n\n```json\n{json.dumps(part['data'], indent=2, ensure_ascii=False)}\n```\n\n")
        elif raw := file.get("raw") or file.get("bytes"):
            files.append(File(str(name or ""), base64.urlsafe_b64decode(raw + "=="), str(media_type or "")))
        elif url := file.get("url") or file.get("uri"):
            # The address is the agent's choice, so it is shown and never opened.
            texts.append(f"\n\n{name}: {url}\n\n" if name else f"\n\n{url}\n\n")
    return Payload("".join(texts), tuple(files))
