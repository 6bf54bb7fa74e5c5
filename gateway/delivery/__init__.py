"""Makes a chat converge on a reply, knowing no platform: reply, pages, writer, budget."""
