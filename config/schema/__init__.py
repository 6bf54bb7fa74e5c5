"""The keys of the YAML file."""
