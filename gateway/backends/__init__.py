"""What answers a question: given a turn's context, a backend emits agent events."""
