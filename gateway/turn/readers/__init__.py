"""Turns one file into content that a model can take."""
