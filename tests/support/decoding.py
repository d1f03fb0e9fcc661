"""Feeds a decoder in any chunking."""

from itertools import pairwise

from hypothesis import strategies as st

cuts = st.lists(st.integers(0, 700), max_size=30)


def decoded(decoder, data, at=()):
    """Feed the data in pieces that are cut at those places, and return each sample as a dict."""
    edges = [0, *sorted(at), len(data) + 1000]
    samples = [sample for start, end in pairwise(edges) for sample in decoder.feed(data[start:end])]
    return [dict(zip(fields, values, strict=True)) for fields, values, _ in samples]
