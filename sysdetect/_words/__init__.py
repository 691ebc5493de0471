"""A machine in words, without a terminal: names, captions and the summary."""
