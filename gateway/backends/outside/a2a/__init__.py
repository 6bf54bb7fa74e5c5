"""The Agent2Agent protocol, 1.0 and 0.3: the agent runs tasks, which outlive our connection to it."""
