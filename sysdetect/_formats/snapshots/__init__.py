"""A system as a JSON document, and back."""
