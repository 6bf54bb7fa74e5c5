"""The model loop, which is also offered as a library. `agent.py` is the place to begin."""
