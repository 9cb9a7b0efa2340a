"""The files of a results folder that the runtime writes."""
