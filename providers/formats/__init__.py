"""One module for each `type` of provider. Each has a request builder and a decoder, and does no I/O."""
