"""Asking a vendor's driver in a child process, and sharing its replies. `Probes` is the entry."""
