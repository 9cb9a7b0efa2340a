# NIID-Bench (Li, Diao, Chen and He, ICDE 2022) on Fashion-MNIST with Dirichlet 0.5. It takes hours on 2 cores.
app: ../../artifacts/baselines
clients: 10
methods:
  FedAvg:
    fixed: {run_config.method: fedavg}
  FedProx:
    fixed: {run_config.method: fedprox, run_config.proximal-mu: 0.01}
  SCAFFOLD:
    fixed: {run_config.method: scaffold, run_config.server-learning-rate: 1.0}
  FedNova:
    fixed: {run_config.method: fednova}
fixed:
  run_config.model: cnn
  run_config.partition: dirichlet
  run_config.alpha: 0.5
  run_config.validation-fraction: 0.0
  run_config.num-server-rounds: 50
  run_config.fraction-train: 1.0
  run_config.local-epochs: 10
  run_config.batch-size: 64
  run_config.learning-rate: 0.01
  run_config.momentum: 0.9
  run_config.weight-decay: 0.00001
metric: accuracy
# The published figure is the best test accuracy of any round.
score: best
seeds: [0]
