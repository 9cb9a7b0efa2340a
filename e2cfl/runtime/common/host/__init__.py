"""What a machine has: CPUs, memory and GPUs."""
