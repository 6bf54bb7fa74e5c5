"""Reads Office, OpenDocument, RTF and EPUB files with anydoc.

anydoc loses some of what a person sees, such as tracked changes, raised text, comments and the borders between slides.
So a format's module first writes those into the file as ordinary text, and counts what cannot be written. Then anydoc
parses the file, and `blocks` turns its document into lines.
"""
