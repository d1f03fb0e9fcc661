"""Every reading and event. One worker writes; the web page and the commands read.

The newest messages are rows in SQLite, beside the delivery cursors and the metadata. Every few hours they are packed
into a segment: a file in `history/` that is written once. So the database stays small, and damage stays where it fell.
"""
