# Which reaches an accuracy soonest on 1,000 uneven devices? docs/devices.md has the command and the answer.
app: ../../artifacts/label_skew
scenario: .
clients: 1000
fixed:
  run_config: {examples: 60000, batch-size: 8, clients-per-round: 20, buffer-size: 10, num-server-rounds: 100}
vary:
  run_config.strategy: [FedAvg, FedBuff]
  run_config.deadline: [3600, 20]
exclude:
  - {run_config.strategy: FedBuff, run_config.deadline: 20}
seeds: [0, 1, 2]
target: 0.75
simulate:
  # A stated cost makes every trial repeat exactly. A phone at the median takes ten times this.
  compute_time: 0.01/example
