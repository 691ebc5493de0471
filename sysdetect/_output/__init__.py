"""A `System` as text or as a picture. Nothing here reads a machine."""
