"""Recorded rounds, as tests compare them."""


def without_bytes(stage):
    """The sizes of messages differ between Flower's releases."""
    return {key: each for key, each in without_spread(stage).items() if key not in ("bytes_down", "bytes_up")}


def without_spread(stage):
    """Leave out how the figures are spread over the clients."""
    return {key: each for key, each in stage.items() if key != "clients"}
