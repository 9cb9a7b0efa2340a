"""The functions that `e2cfl` offers to Python, and that its commands call. They never print or exit."""
