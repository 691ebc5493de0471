"""hwloc's XML, read into a system and written from any. docs/hwloc.md has the rules."""
