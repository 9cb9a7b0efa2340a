"""The workers add up the replies of `StreamingFedAvg`."""

import numpy as np
import pytest

STREAMING = """
from e2cfl_runtime.strategies import StreamingFedAvg, sums

whole, add = [], sums.Sum.add
sums.Sum.add = lambda total, reply: whole.append(1) or add(total, reply)

class Reading(StreamingFedAvg):
    def aggregate_train(self, server_round, replies):
        def checked():
            for reply in replies:
                assert len(reply.content["arrays"]) == 2
                yield reply
        return super().aggregate_train(server_round, checked())

def drive(grid, run):
    kind = Reading if os.environ.get("READING") else StreamingFedAvg
    result = kind(fraction_evaluate=0.0).start(grid, ArrayRecord(START), run["rounds"], run["timeout"])
    np.savez("model.npz", *result.arrays.to_numpy_ndarrays())
    Path("whole").write_text(str(len(whole)))
"""


def whole_replies(run):
    return int((run.folder / "whole").read_text())


def assert_same(summed, read):
    for ours, theirs in zip(summed.model, read.model, strict=True):
        assert ours.dtype == np.float32
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9)
    for ours, theirs in zip(summed.lines("metrics.jsonl"), read.lines("metrics.jsonl"), strict=True):
        for key in ("asked", "answered", "failed", "bytes_up", "bytes_down", "metrics"):
            assert ours["train"][key] == pytest.approx(theirs["train"][key])


def test_few_models_reach_the_server_and_nothing_else_changes(probe):
    probe.add(STREAMING).add("""
        def act(partition, number, context, model):
            if partition == 7:
                raise ValueError("no data")
            # Its header differs from the others'.
            if partition == 9:
                model[0] = np.asfortranarray(model[0])
    """)
    options = "--clients=200", "--workers=2", "--run-config=rounds=2"
    summed, read = probe.run(*options), probe.run(*options, READING="1")

    assert_same(summed, read)
    assert whole_replies(summed) < whole_replies(read) / 2 == 199
    assert "ValueError: no data" in summed.told


@pytest.mark.slow
def test_a_client_that_crashes_or_is_late_takes_nobody_out_of_the_sum(probe):
    probe.add(STREAMING).add("""
        import time

        def act(partition, number, context, model):
            count = context.state.setdefault("count", MetricRecord({"count": 0}))
            count["count"] += 1
            model[1] += count["count"]
            if (partition, number) == (20, 2):
                os._exit(3)
            time.sleep(999 if (partition, number) == (40, 3) else 0)
    """)
    options = "--clients=100", "--workers=2", "--run-config=rounds=4 timeout=1"
    summed, read = probe.run(*options), probe.run(*options, READING="1")

    assert [each["train"]["answered"] for each in summed.lines("metrics.jsonl")] == [100, 99, 99, 100]
    assert_same(summed, read)


@pytest.mark.slow
def test_a_reply_that_does_not_fit_is_named(probe):
    probe.add(STREAMING).add("""
        def act(partition, number, context, model):
            if (partition, number) == (50, 2):
                model[1] = model[1][:1]
    """)
    run = probe.run("--clients=100", "--workers=2", "--run-config=rounds=2", code=1)

    assert "has arrays of other names or shapes than expected" in run.told
