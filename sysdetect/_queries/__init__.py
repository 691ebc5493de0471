"""Pure functions of a system, which answer alike for this machine, a sysroot and a snapshot."""
