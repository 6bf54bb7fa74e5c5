"""How a question is answered. `turn.py` is the place to begin."""
