"""Turns one file into content that a model can take.

The gateway imports `readers`, which sends each file to a worker process. Only those processes import `parser`,
`whisper` and the modules for each format, with their heavy libraries.
"""
