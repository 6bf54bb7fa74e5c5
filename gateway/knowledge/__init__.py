"""Folders that an agent reads from: `knowledge`, which it searches, and `skills`, which it is told of.

`library` owns them all. A `folder` keeps its `index` in step with its `files`, as `passages` that are found by their
`terms`. `tools` is what the model gets, and `sources` what the reply lists.
"""
