"""Access to a Windows machine."""
