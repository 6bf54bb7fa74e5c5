"""What a model may call. `toolbox.py` finds the tools, and every call passes through `gate.py`."""
