"""The HTTP API, by which scripts and services post to chats. Only `mount` is imported while no client is configured."""
