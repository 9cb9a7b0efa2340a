"""Whether a variable or a field is a mistake, and how sure that is."""

import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from e2cfl.checks.peers import FIELDS, Binding, Peers
from e2cfl.checks.scope import Scope, defined_by
from e2cfl.checks.steps import Play
from e2cfl.checks.templates import Use
from e2cfl.errors import listing
from e2cfl.scenario.document import Where
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.spelling import did_you_mean, typo_of

_COMMON_FACTS = re.compile(
    r"ansible_(hostname|fqdn|nodename|env|date_time|default_ipv[46]|all_ipv[46]_addresses|distribution\w*"
    r"|os_family|architecture|processor\w*|mem\w+|user_(dir|id|uid)|interfaces)"
)
# Only those that no other fact or setting is one keystroke away from.
_DISTINCT_FACTS = frozenset(
    f"ansible_{name}"
    for name in (
        "hostname",
        "fqdn",
        "facts",
        "default_ipv4",
        "distribution",
        "os_family",
        "date_time",
        "processor_vcpus",
    )
)


@dataclass(frozen=True)
class Finding:
    code: str
    message: str
    hint: str
    is_error: bool
    is_about_field: bool = False
    stops_deploy: bool = False


class VariableChecker:
    def __init__(
        self, scenario: Scenario, plays: Sequence[Play], peers: Peers, app_confs: Sequence[str] | None
    ) -> None:
        """`app_confs` are those that will run; None if that is not known."""
        self._scenario = scenario
        self._peers = peers
        self._chosen = app_confs
        self._keys = dict.fromkeys(scenario.app_conf_variables)
        self._doubted_fields: set[tuple[str, bool]] = set()
        self._elsewhere = {name: step for play in plays for step in play.steps for name in defined_by(step)}

    def finding(
        self, use: Use, play: Play, scope: Scope, own: Mapping[str, tuple[Any, Where] | None]
    ) -> Finding | None:
        if use.name in play.extra_variables and (use.name in own or scope.has(use.name)):
            return None
        if use.name in own:
            return _key_finding(use, own[use.name])
        binding = self._peers.binding(play.entry, use.name)
        if binding and (use.name == "_self" or use.name not in scope.names):
            return (
                self._field_finding(use, binding) if use.field and "grouping" not in play.entry.lost else None
            )
        is_fact = use.name.startswith("ansible_") and use.name not in scope.names
        if is_fact and not (scope.has_facts or scope.opened_by) and _COMMON_FACTS.fullmatch(use.name):
            message = f"'{use.name}' is a fact, and this entry gathers none"
            return Finding("undefined-variable", message, "remove `gather_facts: false`", is_error=False)
        if is_fact and (meant := typo_of(use.name, _DISTINCT_FACTS)):
            return Finding(
                "undefined-variable", f"'{use.name}' is undefined", f"did you mean '{meant}'?", is_error=True
            )
        if scope.has(use.name):
            return None if scope.opened_by else _key_finding(use, scope.values.get(use.name))
        if play.phase != "prepare" and (use.name == "app_conf" or use.name in self._keys):
            return self._app_conf_finding(use, scope)
        lost = play.entry.lost
        if "vars" in lost or ("depends_on" in lost and use.field in (*FIELDS, None)):
            return None
        if use.name.startswith(self._scenario.env_prefix) and "workflow_env" in self._scenario.lost:
            return None
        return self._undefined(use, play, scope, own)

    def _undefined(self, use: Use, play: Play, scope: Scope, own: Mapping[str, Any]) -> Finding:
        prefixes = dict.fromkeys(
            each.prefix for each in play.entry.section.depends_on if each.grouping != "aggregate"
        )
        late = {"app_conf": None} if play.phase != "prepare" else {}
        known = ChainMap[str, Any](dict(own), prefixes, late, self._keys if late else {}, scope.names)
        meant = typo_of(use.name, known)
        names = (name for each in known.maps for name in each)
        hint = (
            f"did you mean '{meant}'?"
            if meant
            else self._reason(use, play) or did_you_mean(use.name, names).strip()
        )
        message = f"'{use.name}' is undefined"
        if scope.opened_by and not meant:
            message += f", unless {scope.opened_by} defines it"
        is_error = bool(meant) or (use.is_certain and not scope.opened_by)
        return Finding(
            "undefined-variable", message, hint or "define it under `vars`, or add `| default(...)`", is_error
        )

    def _reason(self, use: Use, play: Play) -> str | None:
        dependencies = play.entry.section.depends_on
        for each in dependencies:
            if each.grouping == "aggregate" and use.name.startswith(each.prefix):
                names = (each.prefix + numbers for numbers in self._peers.numbered(each.service_selector))
                return f"`aggregate` defines {listing(names, 4)}"
        if use.name == "item":
            return "only a task with `loop` has it, unless `loop_var` renames it"
        if use.name == "app_conf" or use.name in self._keys:
            return "prepare runs once for all app_confs, so only launch and finalize have it"
        if (key := use.name.removeprefix(self._scenario.env_prefix)) != use.name:
            return f"{did_you_mean(use.name, self._keys)}No app_conf in workflow_env.yaml sets '{key}'"
        if use.name == "optimization_config":
            return "in place of E2Clab's Optimizer, use `e2cfl sweep` with `search` and `env.` keys"
        if step := self._elsewhere.get(use.name):
            line = step.where.position().line
            return f"the task on line {line} sets it, for the later tasks of its own entry and phase alone"
        if use.field in FIELDS:
            prefixes = [each.prefix for each in dependencies]
            known = (
                f"Prefixes of this entry: {listing(prefixes)}"
                if prefixes
                else "Give this entry a `depends_on` with that prefix"
            )
            return did_you_mean(use.name, [*prefixes, "_self"]) + known
        return None

    def _app_conf_finding(self, use: Use, scope: Scope) -> Finding | None:
        if scope.opened_by or use.name in self._scenario.variables_of(None):
            return None
        if self._chosen is not None and not self._chosen:
            message = f"'{use.name}' is undefined, since no app_conf is chosen"
            hint = "launch and finalize with `--app_conf NAME`"
            return Finding("undefined-variable", message, hint, is_error=False, stops_deploy=use.is_certain)
        confs, key = self._scenario.app_confs, use.name.removeprefix(self._scenario.env_prefix)
        lacking = [name for name in self._chosen or confs if name in confs and key not in confs[name]]
        if (
            use.name == "app_conf"
            or not lacking
            or not use.is_certain
            or "workflow_env" in self._scenario.lost
        ):
            return None
        message = f"'{use.name}' is undefined with the app_conf {listing(lacking, 4)}"
        hint = f"set '{key}' there in workflow_env.yaml, or add `| default(...)`"
        return Finding("undefined-variable", message, hint, is_error=bool(self._chosen))

    def _field_finding(self, use: Use, binding: Binding) -> Finding | None:
        field = use.field or ""
        if binding.is_list:
            if hasattr(list, field):
                return None
            message = f"'{use.name}' has no field '{field}': `asarray` makes it a list of texts"
            return Finding(
                "undefined-field", message, f"use {use.name}[0], or another grouping", use.is_certain, True
            )
        if field in FIELDS:
            lack = self._peers.lack(binding, field)
            return lack and Finding(
                "no-ipv6", f"'{use.name}.{field}' is undefined: {lack[0]}", lack[1], use.is_certain, True
            )
        selection = self._scenario.selection
        services = binding.services or selection.plugin_hosts.values()
        if hasattr(dict, field) or any(selection.plugin_mentions(each.service, field) for each in services):
            return None
        added = [self._peers.capabilities(each).fields for each in services]
        if any(field in each for each in added if each):
            return None
        meant = typo_of(field, FIELDS) or _short_typo(field)
        may_be_added = (
            not services
            or None in added
            or any(each.service.lower() in selection.plugins for each in services)
        )
        is_fatal = use.is_certain and not may_be_added
        # A plugin's field is used in many tasks, and one warning says it all.
        if not meant and (field, is_fatal) in self._doubted_fields:
            return None
        self._doubted_fields.add((field, is_fatal))
        message = f"'{use.name}' has no field '{field}'" + ("" if meant else ", unless a plugin adds it")
        guess = f"did you mean '{meant}'? " if meant else did_you_mean(field, FIELDS)
        hint = f"{guess}Fields: {listing(FIELDS, 6)}"
        if is_fatal and not meant:
            hint += f". There is no plugin for {listing(dict.fromkeys(each.service for each in services), 3)}"
        return Finding("undefined-field", message, hint, bool(meant), True, is_fatal)


def _short_typo(field: str) -> str | None:
    """Catch the likes of `ur6` or `url5`, which would pass for other words among variables."""
    return "url6" if re.fullmatch(r"(ur|ul|rl)6|url([0-35-9]|\d\d)", field) else None


def _key_finding(use: Use, written: tuple[Any, Where] | None) -> Finding | None:
    """Check a key of a mapping that is spelt out under `vars`."""
    if not (written and use.field and isinstance(written[0], dict)) or hasattr(dict, use.field):
        return None
    if use.field in written[0] or any("{{" in str(key) for key in written[0]):
        return None
    keys = [str(key) for key in written[0]]
    hint = f"{did_you_mean(use.field, keys)}Fields: {listing(keys) or 'none'}"
    return Finding("undefined-field", f"'{use.name}' has no field '{use.field}'", hint, use.is_certain, True)
