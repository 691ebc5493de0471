"""Finding, checking and running plugins, and keeping the accounts of their cards."""
