"""Forking processes that have their libraries loaded, and leaving none behind."""
