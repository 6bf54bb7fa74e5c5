"""The API's fixed limits. `draftwire send` reads them too."""

MAX_TEXT_CHARS = 250_000
MAX_FILES = 10
MAX_FILE_BYTES = 10_000_000
"""Of all the files of one message together."""
MAX_MENTIONS = 5
MAX_KEY_CHARS = 255
MAX_POST_BYTES = 17_000_000
"""Room for the files as base64, and for a text in which every character is escaped."""
MAX_BODY_BYTES = 4_000_000
"""Of any other request."""
MAX_VALUES = 1000
"""In the JSON of a message, where a valid one has under a hundred. Each wrong one would cost an error's memory."""
MAX_HOOK_VALUES = 400_000
MAX_WAITING = 1000
"""How many of one client's messages may be undelivered."""
MAX_OPEN = 20
"""How many of those may be open."""
