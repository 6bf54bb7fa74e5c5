"""The failures that tools and their set-up report."""


class ToolError(Exception):
    """A failure whose message is written for the model."""


class ToolSetupError(Exception):
    """A configured tool cannot be used. The message names the key and the cause."""


class SessionRejected(ToolError):
    """An MCP server refused a call before running it, probably because a restart made it forget the session."""


class SignInNeeded(ToolError):
    """An MCP server no longer takes a person's tokens, or wants them to grant more `scopes`."""

    def __init__(self, scopes: tuple[str, ...] = ()) -> None:
        super().__init__("The call did not run, because the person must sign in again. Call the server's sign_in tool.")
        self.scopes = scopes
