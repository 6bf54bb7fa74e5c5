"""What happens to a message between the inbox and its reply."""
