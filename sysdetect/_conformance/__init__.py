"""The checks of `testing.check_plugin`, which run in an interpreter of their own."""
