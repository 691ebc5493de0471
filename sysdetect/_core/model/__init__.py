"""The vendor-neutral records that detectors fill and queries read."""
