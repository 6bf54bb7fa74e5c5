"""An agent on a2a-sdk 1 or 0.3, whichever is installed. Usage: a2a_server.py LISTENING_SOCKET MODEL_URL [unstreamed]

It streams a model's text as an artifact, and asks before it carries out the model's tool call.
"""

import json
import socket
import sys
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from uuid import uuid4

import httpx
import uvicorn
from a2a import types
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater

IS_OLD = version("a2a-sdk").startswith("0.")
if IS_OLD:
    from a2a.server.apps import A2AStarletteApplication
    from a2a.utils import new_task
else:
    from a2a.helpers import new_task_from_user_message as new_task
    from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
    from starlette.applications import Starlette


def text_part(text):
    return types.Part(root=types.TextPart(text=text)) if IS_OLD else types.Part(text=text)


class Executor(AgentExecutor):
    def __init__(self):
        self.histories = defaultdict(list)

    async def execute(self, context, event_queue):
        try:
            await self.work(context, event_queue)
        except httpx.HTTPError:
            if not IS_OLD:
                raise
            # After an exception, 0.3 would leave the task working for ever.
            await TaskUpdater(event_queue, context.task_id, context.context_id).failed()

    async def work(self, context, event_queue):
        said, history = context.get_user_input(), self.histories[context.context_id]
        if not context.current_task:
            await event_queue.enqueue_event(new_task(context.message))
        elif said == "yes":
            with Path("ledger").open("a") as ledger:
                ledger.write("ran\n")
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        history.append({"role": "user", "content": said})
        history.append(answer := {"role": "assistant", "content": ""})
        artifact, question = str(uuid4()), None
        async for delta in self.ask_model(history[:-1]):
            if text := delta.get("content"):
                await task.add_artifact([text_part(text)], artifact, append=bool(answer["content"]))
                answer["content"] += text
            for call in delta.get("tool_calls", ()):
                arguments = json.loads(call["function"]["arguments"])
                question = arguments.get("question") or f"May I run {arguments['command']}?"
        if question:
            await task.requires_input(
                task.new_agent_message([text_part(question)]), **({"final": True} if IS_OLD else {})
            )
        else:
            await task.complete()

    async def ask_model(self, messages):
        url, body = f"{sys.argv[2]}/v1/chat/completions", {"messages": messages, "stream": True}
        async with httpx.AsyncClient(timeout=None) as client, client.stream("POST", url, json=body) as response:
            response.raise_for_status()
            async for line in response.aiter_lines():
                if line.startswith("data: {"):
                    yield json.loads(line.removeprefix("data: "))["choices"][0]["delta"]

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


listener = socket.socket(fileno=int(sys.argv[1]))
url = f"http://127.0.0.1:{listener.getsockname()[1]}/rpc"
about = {
    "name": "Scripted",
    "description": "Answers from a script.",
    "version": "1",
    "capabilities": types.AgentCapabilities(streaming="unstreamed" not in sys.argv),
    "default_input_modes": ["text/plain"],
    "default_output_modes": ["text/plain"],
    "skills": [],
}
if IS_OLD:
    handler = DefaultRequestHandler(Executor(), InMemoryTaskStore())
    app = A2AStarletteApplication(types.AgentCard(url=url, **about), handler).build(rpc_url="/rpc")
else:
    interface = types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
    card = types.AgentCard(supported_interfaces=[interface], **about)
    handler = DefaultRequestHandler(Executor(), InMemoryTaskStore(), card)
    app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/rpc")])
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
