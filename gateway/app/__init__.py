"""The process: starting, reloading and stopping it, and `doctor`."""
