"""Files for builds and for administrators' tools."""
