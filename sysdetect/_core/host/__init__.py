"""All access to a machine: files, the PCI bus, libraries and probes."""
