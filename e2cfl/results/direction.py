"""Which way a metric is better, where its name leaves no doubt."""

import re

_HIGHER = "accuracy acc f1 auc auroc auprc precision recall dice iou miou bleu rouge r2 psnr ssim"
_LOWER = "loss error err nll mse rmse mae mape wer cer perplexity ppl"
# Any other word may turn the sense round, as in `attack_accuracy` or `loss_reduction`.
_NEUTRAL = """test testing val valid validation dev train training eval evaluation evaluate server client
    clients central centralized centralised global local federated distributed personalized mean avg average
    weighted macro micro balanced top top1 top5 1 5 score rate roc pr cross entropy ce bce squared absolute"""


def is_minimized(name: str) -> bool | None:
    if name.endswith("_spread"):
        return None if is_minimized(name.removesuffix("_spread")) is None else True
    name = name.removesuffix("_worst_tenth")
    words = set(re.findall(r"[a-z0-9]+", re.sub(r"\[.*\]$", "", name).lower())) - set(_NEUTRAL.split())
    if words and words <= set(_LOWER.split()):
        return True
    return False if words and words <= set(_HIGHER.split()) else None
