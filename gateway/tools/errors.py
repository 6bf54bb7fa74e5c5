"""The failures that tools and their set-up report."""


class ToolError(Exception):
    """A failure whose message is written for the model."""


class ToolSetupError(Exception):
    """A configured tool cannot be used. The message names the key and the cause."""


class SessionRejected(ToolError):
    """An MCP server refused a call before running it, probably because a restart made it forget the session."""
