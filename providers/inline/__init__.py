"""What a model writes into its text when its server does not move it to the API's own fields. All of it is pure.

Each function takes the whole text so far, so the result does not depend on where the deltas were cut. With `growing`,
more text may follow, and an end that may yet become a marker is held back.
"""
