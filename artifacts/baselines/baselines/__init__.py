"""Federated-learning baselines in PyTorch. Start with model.py, data.py and the folder methods."""
