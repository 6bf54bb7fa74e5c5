"""Counts, prices and stores every call to a model."""
