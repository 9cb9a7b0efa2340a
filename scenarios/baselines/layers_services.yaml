# A server and two hosts for clients, on this machine. For real machines, put a `static`, `slurm`, `g5k` or
# `scalewayinstances` block in the place of `local`.
environment:
  job_name: baselines
  local:

layers:
  - name: cloud
    services:
      - name: Server
  - name: edge
    services:
      - name: Client
        quantity: 2
