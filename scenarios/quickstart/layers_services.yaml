# Three hosts on this machine. For real machines, put a `static`, `slurm`, `g5k` or
# `scalewayinstances` block in the place of `local`.
environment:
  job_name: quickstart
  local:

layers:
  - name: cloud
    services:
      - name: Server
  - name: edge
    services:
      - name: Client
        quantity: 2
