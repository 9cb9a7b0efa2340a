# Which strategy copes best when clients' labels differ? docs/study.md has the command and the answer.
app: ../../artifacts/label_skew
scenario: .
clients: 20
methods:
  FedAvg:
    fixed: {run_config.strategy: FedAvg}
  FedProx:
    fixed: {run_config.strategy: FedProx}
    ranges: {run_config.proximal-mu: [0.01, 0.1, 1]}
  FedAdam:
    fixed: {run_config.strategy: FedAdam}
    ranges: {run_config.server-learning-rate: [0.003, 0.01, 0.03]}
vary:
  run_config.alpha: [0.1, 1.0]
search:
  metric: val_accuracy
  seeds: [100]
  ranges: {run_config.learning-rate: [0.01, 0.03, 0.1, 0.3]}
metric: accuracy
score: {last: 5}
baseline: FedAvg
seeds: [0, 1, 2, 3, 4]
target: 0.7
