from config.imports import import_without

# Telegram Passport's cryptography and httpx's command line: 12 MB that a bot never uses.
import_without("telegram", "cryptography", "httpx._main")
