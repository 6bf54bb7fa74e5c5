"""Tools from MCP servers. `server.py` is the place to begin, and loads the rest when a server is configured."""
