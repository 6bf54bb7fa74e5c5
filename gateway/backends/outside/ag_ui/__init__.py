"""The AG-UI protocol: each run is one request, which carries the whole conversation."""
