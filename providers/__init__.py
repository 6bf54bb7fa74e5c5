"""The models. `base.py` is the protocol, `http/` makes the calls, and `formats/` speaks each vendor's API."""
