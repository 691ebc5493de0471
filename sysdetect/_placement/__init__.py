"""Placing this process as one rank of a job: reading its launcher, choosing its share, and binding it."""
