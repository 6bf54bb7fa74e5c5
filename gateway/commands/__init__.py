"""The commands that people give in a chat. `table.py` lists the groups, and each group declares its commands."""
