"""What a ServerApp imports so that `--resume` can go on from its last round.

A resumed strategy runs its own loop from round 1. For the rounds that are done, its methods ask no client
and return what they returned before. So this works whichever loop the strategy has.
"""

import functools
import inspect
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .recording import session
from .recording.pickling import fingerprint

Strategy = TypeVar("Strategy")
Call = Callable[..., Any]
_CONFIGURE = ("configure_train", "configure_fit")
_OTHERS = ("aggregate_train", "aggregate_fit", "configure_evaluate", "aggregate_evaluate", "evaluate")


def checkpointed(strategy: Strategy, every: int = 1) -> Strategy:
    """Have the strategy save the model, its own state and the round, every so many rounds. Return it."""
    if not (type(every) is int and every >= 1):
        raise ValueError(f"checkpointed: `every` is {every!r}; it must be a whole number from 1 up")
    if not _is_strategy(strategy):
        raise TypeError(f"checkpointed: {strategy!r} is not an instance of a Flower strategy")
    _Checkpointer(strategy, every)
    return strategy


@dataclass
class _Saved:
    """A strategy's part of a checkpoint, which names this class."""

    round: int = 0
    model: Any = None
    state: dict[tuple[str, ...], Any] = field(default_factory=dict)
    """The values that changed in the run, by their paths."""


class _Checkpointer:
    def __init__(self, strategy: Any, every: int) -> None:
        self._strategy, self._every = strategy, every
        self._recorder, self._store = session.of_server_app("checkpointed"), session.checkpoints
        self._running: set[str] = set()
        self._begin()
        wrappers = dict.fromkeys(_OTHERS, self._round_method) | dict.fromkeys(_CONFIGURE, self._configure)
        for name, wrapper in (wrappers | {"start": self._start}).items():
            # `evaluate` is a round's method only in the legacy API.
            if hasattr(strategy, name) and (name != "evaluate" or hasattr(strategy, "configure_fit")):
                setattr(strategy, name, self._wrapped(name, wrapper, getattr(strategy, name)))
        if self._done and hasattr(strategy, "configure_fit"):
            strategy.initialize_parameters = lambda *_, **__: self._saved.model

    def _begin(self) -> None:
        assert self._store
        with self._store.uncounted():
            self._number, saved, self._metrics = self._store.add_strategy()
        self._saved: _Saved = saved or _Saved()
        self._done = self._saved.round
        self._is_replaying, self._has_started = bool(self._done), False
        self._configs: dict[str, Any] = {}
        self._at_first: dict[tuple[str, ...], bytes] = {}
        self._note_first(_attributes(self._strategy))

    def _wrapped(self, name: str, wrapper: Call, method: Call) -> Call:
        signature = inspect.signature(method)

        @functools.wraps(method)
        def wrapped(*arguments: Any, **keywords: Any) -> Any:
            if name in self._running:
                return method(*arguments, **keywords)
            self._running.add(name)
            try:
                return wrapper(name, method, signature.bind(*arguments, **keywords))
            finally:
                self._running.discard(name)

        return wrapped

    def _start(self, _name: str, start: Call, call: inspect.BoundArguments) -> Any:
        if self._has_started:
            self._begin()
        self._has_started, last = True, self._saved
        if evaluate := call.arguments.get("evaluate_fn"):
            call.arguments["evaluate_fn"] = self._wrapped("evaluate_fn", self._round_method, evaluate)
        self._latest = 0
        result = start(*call.args, **call.kwargs)
        if not self._latest:
            self._recorder.warn("no checkpoint was written: the strategy never called `configure_train`")
        elif self._is_replaying and self._latest == last.round:
            self._go_live()
        elif not self._is_replaying:
            self._save(self._latest)
        return result

    def _configure(self, name: str, method: Call, call: inspect.BoundArguments) -> Any:
        values: list[Any] = [*call.args, *call.kwargs.values(), None]
        number, model, config = values[:3]
        self._latest = number
        self._watch_config(name, config)
        if number <= self._done:
            self._recorder.is_muted = True
            return []
        self._saved.model = model
        if self._is_replaying:
            self._go_live()
        elif number > 1 and (number - 1) % self._every == 0:
            self._save(number - 1)
        return method(*call.args, **call.kwargs)

    def _round_method(self, name: str, method: Call, call: inspect.BoundArguments) -> Any:
        values: list[Any] = [*call.args, *call.kwargs.values(), None, None]
        saved = self._saved
        gives_model = name in ("aggregate_train", "aggregate_fit")
        if name == "configure_evaluate":
            self._watch_config(name, values[2])
        if self._is_replaying and name == "configure_evaluate":
            return []
        if self._is_replaying:
            metrics = self._metrics.get((name, values[0]))
            return (saved.model, metrics) if gives_model else metrics
        result = method(*call.args, **call.kwargs)
        if gives_model and result[0] is not None:
            saved.model = result[0]
        if name != "configure_evaluate":
            self._metrics[name, values[0]] = result[1] if gives_model else result
        return result

    def _watch_config(self, name: str, config: Any) -> None:
        """Follow the config too, since many strategies lower a learning rate in it."""
        if isinstance(config, MutableMapping) and name not in self._configs:
            self._note_first({(name, key): value for key, value in config.items()})
        if isinstance(config, MutableMapping):
            self._configs[name] = config

    def _note_first(self, values: dict[tuple[str, ...], Any]) -> None:
        assert self._store
        with self._store.uncounted():
            self._at_first |= {path: fingerprint(value)[0] for path, value in values.items()}

    def _save(self, number: int) -> None:
        """Save what has changed. Settings are left out, so that a resumed run may have others."""
        assert self._store
        values = _attributes(self._strategy)
        values |= {
            (name, key): each for name, config in self._configs.items() for key, each in config.items()
        }
        self._saved.round, self._saved.state = number, {}
        with self._store.uncounted():
            for path, value in values.items():
                digest, can_be_saved = fingerprint(value)
                if digest != self._at_first.get(path) and can_be_saved:
                    self._saved.state[path] = value
                elif digest != self._at_first.get(path):
                    self._note_lack(f"the strategy's `{path[-1]}`, which cannot be pickled")
            if getattr(self._strategy, "is_asynchronous", False):
                self._store.lacks["the work that the clients had in hand"] = None
            self._store.save(self._recorder, self._number, number, self._saved)

    def _note_lack(self, what: str) -> None:
        assert self._store
        if what not in self._store.lacks:
            self._store.lacks[what] = None
            self._recorder.warn(
                f"the run cannot be resumed: checkpoints lack {what}. A `state_dict` can save it"
            )

    def _go_live(self) -> None:
        assert self._store
        self._is_replaying = self._recorder.is_muted = False
        for (*holders, name), value in self._saved.state.items():
            if holders[0] in self._configs:
                self._configs[holders[0]][name] = value
            elif holders[0] == "self":
                owner = functools.reduce(getattr, holders[1:], self._strategy)
                owner.load_state_dict(value) if name == "state_dict()" else setattr(owner, name, value)
        with self._store.uncounted():
            self._store.restore(self._recorder, self._number)


def _is_strategy(value: Any) -> bool:
    return not isinstance(value, type) and any(hasattr(value, name) for name in _CONFIGURE)


def _attributes(strategy: Any, path: tuple[str, ...] = ("self",)) -> dict[tuple[str, ...], Any]:
    """Return its state, with that of the strategies which it wraps."""
    if hasattr(strategy, "state_dict") and hasattr(strategy, "load_state_dict"):
        return {(*path, "state_dict()"): strategy.state_dict()}
    found: dict[tuple[str, ...], Any] = {}
    for name, value in vars(strategy).items():
        if _is_strategy(value):
            found |= _attributes(value, (*path, name))
        elif not (inspect.isroutine(value) or isinstance(value, functools.partial)):
            found[(*path, name)] = value
    return found
