"""Simulated trials on a provider's hosts, such as those of a Slurm job."""
