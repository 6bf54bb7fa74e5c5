"""One bot's life: its connection, its lease and catching up after downtime."""
