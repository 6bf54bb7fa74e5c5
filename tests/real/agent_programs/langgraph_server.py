"""LangGraph behind its AG-UI endpoint. Usage: langgraph_server.py LISTENING_SOCKET MODEL_URL GRAPH [structured]"""

import os
import re
import socket
import sys
from pathlib import Path

import uvicorn
from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from fastapi import FastAPI
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

model = ChatOpenAI(model="m", base_url=f"{sys.argv[2]}/v1", api_key="key")


def bash(command: str, description: str) -> str:
    """Runs a command."""
    with Path("ledger").open("a") as ledger:
        ledger.write("ran\n")
    return "done"


def with_middleware():
    asking = HumanInTheLoopMiddleware(interrupt_on={"bash": True})
    return create_agent(model, [bash], middleware=[asking], checkpointer=InMemorySaver())


def by_recipe():
    """As in LangGraph's manual, any true value is a yes. The last message is no model's, so it is not streamed."""

    def ask(state):
        return {"messages": []} if interrupt({"question": "Approve this?", "details": "Pay Ada"}) else refuse()

    def refuse():
        return {"messages": [AIMessage("Refused.")]}

    async def act(state):
        if state["messages"][-1].content == "Refused.":
            return {}
        await model.ainvoke(state["messages"])
        bash("", "")
        return {"messages": [AIMessage("Paid.")]}

    graph = StateGraph(MessagesState).add_sequence([ask, act]).add_edge(START, "ask")
    return graph.compile(checkpointer=InMemorySaver())


def from_the_manual():
    os.environ.update(OPENAI_API_KEY="key", OPENAI_BASE_URL=f"{sys.argv[2]}/v1")
    page = (Path(__file__).parents[3] / "docs/guides/agents.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(from ag_ui_langgraph.*?)```", page, re.DOTALL)[1], names := {})
    return names["app"]


if sys.argv[3] == "manual":
    app = from_the_manual()
else:
    graph = with_middleware() if sys.argv[3] == "middleware" else by_recipe()
    agent = LangGraphAgent(name="agent", graph=graph, emit_interrupt_outcome="structured" in sys.argv)
    add_langgraph_fastapi_endpoint(app := FastAPI(), agent, "/")
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([socket.socket(fileno=int(sys.argv[1]))])
