"""The folder that an ACP agent works in, as people reach it from a chat."""
