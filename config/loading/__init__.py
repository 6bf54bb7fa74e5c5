"""Reads the file and the environment into settings, and explains every mistake."""
