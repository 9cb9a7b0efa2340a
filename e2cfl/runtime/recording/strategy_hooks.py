"""Follows the documented methods of every Strategy, of the Message API and of the legacy one."""

import functools
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

from .recorder import Recorder

Call = Callable[..., Any]
_IS_HOOK = "_e2cfl_records"


class _Hooks:
    """Each stands around the method of its name, and gets that method as a call with no argument."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._chosen: dict[str, int] = {}

    def configure_train(self, run: Call, strategy: Any, values: list[Any], kind: str = "train") -> Any:
        self.recorder.configured(strategy, kind, int(values[0]))
        return run()

    def configure_evaluate(self, run: Call, strategy: Any, values: list[Any]) -> Any:
        return self.configure_train(run, strategy, values, "evaluate")

    def aggregate_train(self, run: Call, strategy: Any, _values: list[Any]) -> Any:
        return self._aggregate(run, strategy, "train", lambda result: result[1])

    def aggregate_evaluate(self, run: Call, strategy: Any, _values: list[Any]) -> Any:
        return self._aggregate(run, strategy, "evaluate", dict)

    def start(self, run: Call, _strategy: Any, _values: list[Any]) -> Any:
        self.recorder.strategy_ended()
        result = run()
        self.recorder.strategy_ended()
        return result

    def recording(self, evaluate_fn: Call) -> Call:
        def evaluate(server_round: int, *arguments: Any, **keywords: Any) -> Any:
            metrics = evaluate_fn(server_round, *arguments, **keywords)
            # An app's own `start` may take any function under this name.
            with suppress(TypeError, ValueError):
                self.recorder.evaluated_on_server(server_round, metrics)
            return metrics

        return evaluate

    def _aggregate(self, run: Call, strategy: Any, kind: str, read: Call) -> Any:
        metrics = None
        try:
            result = run()
            # An app's own loop may have its methods return anything.
            with suppress(TypeError, ValueError, LookupError):
                metrics = dict(read(result))
            return result
        finally:
            # A strategy often raises for want of replies, and the quorum then names the cause.
            self.recorder.aggregated(strategy, kind, metrics)


class _LegacyHooks(_Hooks):
    def configure_fit(self, run: Call, strategy: Any, values: list[Any], kind: str = "train") -> Any:
        instructions = super().configure_train(run, strategy, values, kind)
        self._chosen = {client.cid: rank for rank, (client, _) in enumerate(instructions or ())}
        return instructions

    def configure_evaluate(self, run: Call, strategy: Any, values: list[Any]) -> Any:
        return self.configure_fit(run, strategy, values, "evaluate")

    def aggregate_fit(self, run: Call, strategy: Any, values: list[Any]) -> Any:
        self._review("train", *values[1:3])
        return self.aggregate_train(run, strategy, values)

    def aggregate_evaluate(self, run: Call, strategy: Any, values: list[Any]) -> Any:
        self._review("evaluate", *values[1:3])
        return self._aggregate(run, strategy, "evaluate", _with_loss)

    def evaluate(self, run: Call, _strategy: Any, values: list[Any]) -> Any:
        result = run()
        self.recorder.evaluated_on_server(values[0], _with_loss(result))
        return result

    def _review(self, kind: str, results: Any = (), failures: Any = ()) -> None:
        # Flower's threads hand the results on in no fixed order, and a sum depends on it.
        with suppress(AttributeError, TypeError):
            results.sort(key=lambda each: self._chosen.get(each[0].cid, 0))
        for client, result in (each for each in failures if isinstance(each, tuple)):
            self.recorder.failed(kind, client.node_id, result.status.message)


def follow_strategies(recorder: Recorder) -> None:
    """Hook the strategies that are defined already, and those that the app will define."""
    shared = ("configure_evaluate", "aggregate_evaluate")
    for module, hooks, methods in (
        (
            "flwr.serverapp.strategy",
            _Hooks(recorder),
            (*shared, "configure_train", "aggregate_train", "start"),
        ),
        (
            "flwr.server.strategy",
            _LegacyHooks(recorder),
            (*shared, "configure_fit", "aggregate_fit", "evaluate"),
        ),
    ):
        with suppress(ImportError):
            _follow_subclasses(import_module(module).Strategy, hooks, methods)


def _follow_subclasses(base: Any, hooks: _Hooks, methods: tuple[str, ...]) -> None:
    running = threading.local()

    def hook(strategy_class: type) -> None:
        for name in methods:
            method = inspect.getattr_static(strategy_class, name, None)
            if (
                inspect.isfunction(method)
                and not hasattr(method, _IS_HOOK)
                and not hasattr(method, "__isabstractmethod__")
            ):
                setattr(strategy_class, name, _hooked(name, method, hooks, running))

    def on_subclass(strategy_class: Any, /, **options: Any) -> None:
        super(base, strategy_class).__init_subclass__(**options)
        hook(strategy_class)

    classes = [base]
    for each in classes:
        hook(each)
        classes += each.__subclasses__()
    base.__init_subclass__ = classmethod(on_subclass)


def _hooked(name: str, method: Call, hooks: _Hooks, running: threading.local) -> Call:
    signature = inspect.signature(method)

    @functools.wraps(method)
    def hooked(*arguments: Any, **keywords: Any) -> Any:
        call = signature.bind(*arguments, **keywords)
        if name == "start" and call.arguments.get("evaluate_fn"):
            call.arguments["evaluate_fn"] = hooks.recording(call.arguments["evaluate_fn"])
        if name == "start" and isinstance(rounds := call.arguments.get("num_rounds"), int):
            hooks.recorder.planned(rounds)
        run = functools.partial(method, *call.args, **call.kwargs)
        values = [*call.args[1:], *call.kwargs.values()]
        # A strategy may call its parent's method or wrap another strategy. The outermost call counts.
        if getattr(running, name, False) or not (name == "start" or (values and isinstance(values[0], int))):
            return run()
        setattr(running, name, True)
        try:
            return getattr(hooks, name)(run, arguments[0], values)
        finally:
            setattr(running, name, False)

    setattr(hooked, _IS_HOOK, True)
    return hooked


def _with_loss(result: Any) -> dict[str, Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        return {}
    return ({} if result[0] is None else {"loss": result[0]}) | dict(result[1] or {})
