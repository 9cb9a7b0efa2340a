"""Many trials from one file: their settings, the search, and the loop that runs what is not done."""
