"""The HTTP server: health, webhooks, the web chat and the status page."""
