"""Packing the files that detection reads, for a bug report."""
