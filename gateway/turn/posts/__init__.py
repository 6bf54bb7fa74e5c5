"""Hands a job to the delivery engine: a finished answer, a text from a client or a schedule, or a notice."""
