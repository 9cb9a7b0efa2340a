"""Backends run specs. `base` has the interface."""
