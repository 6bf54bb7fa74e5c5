"""A pydantic-ai agent behind its AG-UI adapter. Usage: ag_ui_server.py LISTENING_SOCKET MODEL_URL"""

import socket
import sys
from pathlib import Path

import uvicorn
from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.ui.ag_ui import AGUIAdapter
from starlette.applications import Starlette
from starlette.routing import Route

model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=f"{sys.argv[2]}/v1", api_key="key"))
agent = Agent(model, output_type=[str, DeferredToolRequests])


@agent.tool_plain(requires_approval=True)
def bash(command: str, description: str) -> str:
    with Path("ledger").open("a") as ledger:
        ledger.write("ran\n")
    return "done"


async def run(request):
    return await AGUIAdapter.dispatch_request(request, agent=agent)


app = Starlette(routes=[Route("/", run, methods=["POST"])])
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([socket.socket(fileno=int(sys.argv[1]))])
