"""The Agent Client Protocol: the agent is a subprocess, and keeps its sessions itself."""
