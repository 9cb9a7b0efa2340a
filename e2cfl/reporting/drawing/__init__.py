"""Figures, drawn with matplotlib. They know nothing of results folders."""
