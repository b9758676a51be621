"""nvdiffrast's package, of which `torch` is the only module."""
