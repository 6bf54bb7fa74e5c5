"""End-to-end encryption. It needs the `encryption` extra, and is imported only once it is turned on."""
