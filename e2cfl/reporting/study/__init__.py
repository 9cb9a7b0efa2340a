"""What a paper needs from many runs: curves over seeds, the table, and their files."""
