"""What a checkpoint costs, and what it refuses to pass off as the run left alone."""

import pytest

from e2cfl.flower.checkpoints import checkpoint_in, index_of, is_resumable

CHECKPOINTED = """
    import collections, time
    from e2cfl_runtime.checkpoints import checkpointed
    from e2cfl_runtime.strategies import FedBuff

    def drive(grid, run):
        checkpointed(strategy()).start(grid, ArrayRecord(START), run["rounds"], evaluate_fn=after_round)
"""


def test_its_bytes_grow_neither_with_the_rounds_nor_with_states_that_stay_the_same(probe):
    probe.add(CHECKPOINTED).add("""
        strategy = lambda: FedAvg(0.1, 0.0)

        def act(partition, number, context, model):
            context.state["data"] = ConfigRecord({"bytes": bytes([partition]) * 50_000})

        def after_round(number, arrays):
            file = Path("../checkpoint.zip")
            with file.open("rb") if file.exists() else open(os.devnull, "rb") as stream:
                name = int(stream.read(33)[17:] or "0", 16) % 10**9
                return MetricRecord({"name": name, "size": stream.seek(0, 2)})
    """)
    done = probe.run("--clients=20", "--run-config=rounds=300", "--seed=0")
    seen = [each["server_metrics"] for each in done.lines("metrics.jsonl")]
    # A file's last size is all that was written to it.
    written = sum({each["name"]: each["size"] for each in seen}.values())
    # A round changes the model of 2.4 kB, a generator and a line. The states are 1 MB, and change once.
    assert written < 3 * (300 * 12_000 + 10**6)
    assert max(each["size"] for each in seen) < 3 * 10**6
    index = index_of(checkpoint_in(done.folder))
    assert [each["round"] for each in index["rounds"]] == [*range(1, 301)]
    assert sum(index["turns"].values()) == 600


def test_a_save_that_is_cut_short_leaves_the_one_before_and_a_cut_file_is_damaged(probe):
    done = (
        probe.add(CHECKPOINTED)
        .add("strategy = lambda: FedAvg(1.0, 0.0)")
        .run("--clients=4", "--run-config=rounds=2")
    )
    file = checkpoint_in(done.folder)
    whole = file.read_bytes()
    file.write_bytes(whole + b"PK\x03\x04 and half an archive")
    assert index_of(file)["round"] == 2
    for size in (0, 10, 54, len(whole) // 2, len(whole) - 1):
        file.write_bytes(whole[:size])
        assert not is_resumable(done.folder)


def test_saving_takes_no_virtual_time(probe):
    probe.add(CHECKPOINTED).add("""
        class Slow:
            def __reduce__(self):
                end = time.process_time() + 0.5
                while time.process_time() < end:
                    pass
                return int, ()

        def strategy():
            (made := FedAvg(1.0, 0.0)).slow = Slow()
            return made
    """)
    (scenario := probe.folder / "scenario").mkdir()
    services = "[{name: Server}, {name: Client, quantity: 2}]"
    (scenario / "layers_services.yaml").write_text(f"layers: [{{name: all, services: {services}}}]")
    (scenario / "workflow.yaml").write_text("- {hosts: all.server.*, flower: {clients: all.client.*}}")
    lines = probe.run(f"--scenario={scenario}", "--run-config=rounds=3").lines("metrics.jsonl")
    assert lines[2]["virtual_started"] - lines[0]["virtual_started"] < 0.5


UNSAVED = {
    "cannot be pickled": """
        class Counting(FedAvg):
            def aggregate_train(self, number, replies):
                self.table[number] += 1
                return super().aggregate_train(number, replies)

        def strategy():
            (made := Counting(1.0, 0.0)).table = collections.defaultdict(lambda: 0)
            made.log = open(os.devnull)
            return made
    """,
    "had in hand": "strategy = lambda: FedBuff(2, concurrency=3)",
}


@pytest.mark.parametrize("cause", UNSAVED)
def test_what_it_lacks_makes_the_resume_refuse_unless_told(probe, cause):
    first = probe.add(CHECKPOINTED).add(UNSAVED[cause]).run("--clients=4", "--run-config=rounds=2")
    assert len(index_of(checkpoint_in(first.folder))["lacks"]) == 1 and not is_resumable(first.folder)
    resume = f"--resume={first.folder}", "--run-config=rounds=3"
    assert cause in probe.run(*resume, code=1).told
    (change,) = probe.run(*resume, "--resume-anyway").manifest["trials"][0]["changes"]
    assert cause in change["lacks"][0]


def test_a_privacy_wrapper_around_fedbuff_is_refused_with_the_reason(probe):
    probe.add(CHECKPOINTED).add("""
        from flwr.serverapp.strategy import DifferentialPrivacyServerSideFixedClipping as Private
        strategy = lambda: Private(FedBuff(2), 0.1, 1.0, 2)
    """)
    assert "would never see a reply to clip" in probe.run("--clients=4", code=1).told
