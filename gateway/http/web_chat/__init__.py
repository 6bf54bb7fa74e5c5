"""The server's side of the web chat, whose adapter and page are in `channels/web`."""
