# Eight methods under two degrees of label skew, with the settings of the app's pyproject.toml.
# Before you publish, give each method `ranges` and the study a `search`, so that all are tuned alike.
app: ../../artifacts/baselines
clients: 100
methods:
  FedAvg:
    fixed: {run_config.method: fedavg}
  FedProx:
    fixed: {run_config.method: fedprox}
  FedAvgM:
    fixed: {run_config.method: fedavgm}
  FedAdam:
    fixed: {run_config.method: fedadam}
  FedYogi:
    fixed: {run_config.method: fedyogi}
  SCAFFOLD:
    fixed: {run_config.method: scaffold}
  FedNova:
    fixed: {run_config.method: fednova}
  FedBuff:
    # A round has as many updates as the others', and all the clients are at work.
    fixed: {run_config.method: fedbuff, run_config.buffer-size: 100, run_config.concurrency: 100}
vary:
  run_config.alpha: [0.1, 1.0]
metric: accuracy
score: {best_by: val_accuracy}
seeds: [0, 1, 2]
