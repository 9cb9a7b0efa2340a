"""Hosts that are tasks of one Slurm job."""

from e2cfl.providers.slurm.provider import SlurmProvider

__all__ = ["SlurmProvider"]
