"""Removes one person from the store. `procedure.py` is the place to begin."""
