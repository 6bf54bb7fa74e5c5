"""Agents that run outside the gateway. Each protocol has a folder, whose `client.Client` is an `AgentClient`."""
