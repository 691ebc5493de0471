"""The framework: records, the model, `Host`, probes, detection and handles. It imports no other folder."""
