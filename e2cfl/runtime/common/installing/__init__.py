"""Making an app's environment on a host. It runs under the host's own Python."""
