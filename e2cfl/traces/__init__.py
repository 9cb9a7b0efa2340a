"""Other simulators' traces of devices, converted into the CSV files that a scenario names."""
