"""How a message becomes a stored job, and when each job runs."""
