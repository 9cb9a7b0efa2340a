"""What the controller needs of its own machine: files, processes, signals and the environment."""
