"""What the monitoring keys ask for, against what can be collected."""

from collections.abc import Iterator

from e2cfl.deployment.plan import Plan
from e2cfl.scenario.machines import opted_in
from e2cfl.scenario.problems import Problem

_INSTEAD = "`monitoring: {type: dstat}` records CPU, memory, network, disk and GPUs"


def monitoring_problems(plan: Plan) -> Iterator[Problem]:
    layers, root = plan.scenario.layers, plan.scenario.roots["layers_services"]
    if layers.monitoring and layers.monitoring.type != "dstat":
        message = f"e2cfl cannot run '{layers.monitoring.type}' monitoring"
        yield (root / "monitoring" / "type").error("unsupported", message, _INSTEAD)
    for key in ("provenance", "monitoring_iotlab"):
        if getattr(layers, key) is not None:
            message = f"e2cfl cannot collect '{key}' data"
            yield (root / key).error("unsupported", message, f"remove it; {_INSTEAD}", of_key=True)
    if layers.kwollect:
        hint, measured = "", opted_in(plan.scenario.machines, "k_monitor")
        if not any(plan.capabilities(each).power_sensors for each in measured):
            hint = "give a `g5k` service the role `k_monitor`, or remove it"
        elif plan.rehearsal:
            hint = "the rehearsal runs without it"
        if hint:
            message = "'kwollect' reads Grid'5000's sensors, and none of its hosts is there"
            yield (root / "kwollect").warning("unsupported", message, hint, of_key=True)
