"""Probes' replies, shared between the processes of one user on one Linux machine."""
