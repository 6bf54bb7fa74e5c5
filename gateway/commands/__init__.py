"""The commands that people give in a chat. None of them needs a model."""
