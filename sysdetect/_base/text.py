"""Making text from hardware, plugins and files safe to show."""


def printable(text: object) -> str:
    """Text with every control or format character spelt out, so that it cannot steer a terminal."""
    text = str(text)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shorten(text: object, width: int) -> str:
    """One line of printable text, with runs of spaces closed up."""
    line = printable(" ".join(str(text).split()))
    return line if len(line) <= width else line[: width - 3] + "..."
