"""The configuration schema and its loader."""
