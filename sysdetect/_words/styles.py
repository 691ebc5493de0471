"""The emphasis of words, as rich spells it."""

HEADING = "bold cyan"
WARNING = "yellow"
FAULT = "bold red"
QUIET = "dim"
