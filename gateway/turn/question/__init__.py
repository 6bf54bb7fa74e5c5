"""Makes what a person sent, with its files and its surroundings, into the message that the model reads."""
