"""Turns a model's Markdown into pages of a platform's markup, with no I/O. `pager.py` is the place to begin.

`scanner.py` reads the text into `pieces.py`, a `renderer.py` writes each piece, and `packer.py` fills pages with them.
"""
