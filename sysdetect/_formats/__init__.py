"""Machines in files: snapshots, hwloc's XML, exports and captures."""
