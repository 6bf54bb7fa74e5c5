"""The tool of the `operations` agent."""

import asyncio
from typing import Literal

from draftwire import ToolError


async def restart_service(service: Literal["web", "worker"]) -> str:
    """Restart a service in production."""
    process = await asyncio.create_subprocess_exec("kubectl", "rollout", "restart", f"deployment/{service}")
    if await process.wait():
        raise ToolError(f"The restart of {service} failed.")
    return f"The restart of {service} has begun."
