"""How one job runs. `turns.py` is the place to begin.

A question passes through `admission`, `question`, one of the `backends` and `finishing`. Any other job is only
delivered, by `posts`.
"""
