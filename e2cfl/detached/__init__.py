"""Runs that need no terminal: their records, and sending their loop to where the work runs."""
