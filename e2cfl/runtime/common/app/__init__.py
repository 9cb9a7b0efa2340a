"""An app's files, code, settings and seeds."""
