"""What a run is: its spec, how that is resolved, and when two runs are the same."""
