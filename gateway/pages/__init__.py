"""The web chat's routes and the status page."""
