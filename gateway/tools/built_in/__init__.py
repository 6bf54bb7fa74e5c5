"""The tools that come with Draftwire. `toolbox.py` lists them."""
