"""The inbox, history and unfinished deliveries, in SQLite or PostgreSQL."""
