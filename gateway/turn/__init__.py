"""One question, from its stored job to its recorded answer."""
