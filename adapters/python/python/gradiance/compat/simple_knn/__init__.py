"""simple_knn's package, of which `_C` is the only module."""
