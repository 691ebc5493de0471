"""hwloc's XML, read into a snapshot's document and written from any system. docs/hwloc.md has the rules."""
