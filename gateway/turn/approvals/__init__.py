"""Asks people whether tool calls may run.

A request is a card in the reply that needs it, so the delivery engine keeps the text above it, the request and the
rest of the answer in order. It is stored with its turn, and a recovered turn shows it again in the same message.
"""
