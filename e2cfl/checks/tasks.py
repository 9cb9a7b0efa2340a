"""The shape of each task: its keywords, its module and that module's options."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from e2cfl.checks.ansible_files import Module, Modules, is_builtin, shared_options
from e2cfl.checks.steps import BLOCK_KEYWORDS, TASK_KEYWORDS, Play, Step
from e2cfl.scenario.document import Where
from e2cfl.scenario.problems import Problem
from e2cfl.scenario.spelling import did_you_mean, misspelt_key, typo_of
from e2cfl.scenario.tasks import BLOCK_SECTIONS, texts
from e2cfl.scenario.text import text_of

# These take names of the user's choosing, or pass their options on to another module.
_TAKE_ANY_OPTION = ("set_fact", "add_host", "package", "service", "gather_facts", "setup")


def task_problems(play: Play, modules: Modules) -> Iterator[Problem]:
    for key in ("pre_tasks", "post_tasks", "handlers"):
        yield from _list_problems(play.entry.play_keywords.get(key), play.entry.where / key)
    for step in play.steps:
        for key, meant in step.misspelt.items():
            yield (step.where / key).unknown_key(f"did you mean '{meant}'?")
        yield from _keyword_problems(step)
        yield from _quote_problems(step)
        if step.is_block:
            yield from _block_problems(step)
        else:
            yield from _action_problems(play, step, modules)


def module_of(play: Play, step: Step, modules: Modules, name: str) -> Module | None:
    if found := modules.find(name):
        return found
    listed = [
        play.entry.play_keywords.get("collections"),
        *(each.task.get("collections") for each in step.lineage),
    ]
    return next(filter(None, (modules.find(f"{each}.{name}") for each in texts(listed))), None)


def _list_problems(tasks: object, where: Where) -> Iterator[Problem]:
    if not (tasks is None or (isinstance(tasks, list) and all(isinstance(task, dict) for task in tasks))):
        message = f"'{where.path[-1]}' is not a list of tasks"
        yield where.error("bad-task", message, "start each task with '- '", of_key=True)


def _block_problems(step: Step) -> Iterator[Problem]:
    for key in step.unknown_keys:
        if key not in step.misspelt:
            guess = did_you_mean(key, sorted(BLOCK_KEYWORDS)).strip() or "indent it as a task of the block"
            hint = "put it on a task inside the block" if key in TASK_KEYWORDS else guess
            yield (step.where / key).error("unknown-key", f"a block cannot have '{key}'", hint, of_key=True)
    for section in BLOCK_SECTIONS:
        yield from _list_problems(step.task.get(section), step.where / section)


def _keyword_problems(step: Step) -> Iterator[Problem]:
    for key in ("vars", "loop_control"):
        value = step.task.get(key)
        items = value if key == "vars" and isinstance(value, list) else [value]
        if not all(isinstance(item, dict | None) for item in items):
            yield (step.where / key).error(
                "bad-value", f"'{key}' is not a mapping", "write 'name: value' under it"
            )
    name = step.task.get("register")
    if name is not None and not (isinstance(name, str) and name.isidentifier()):
        yield (step.where / "register").error(
            "bad-value", f"{name!r} cannot name a variable", "use letters, digits and '_'"
        )
    if len(loops := [key for key in step.task if key == "loop" or key.startswith("with_")]) > 1:
        yield (step.where / loops[1]).error(
            "contradiction", "the task has two loops", "keep one", of_key=True
        )


def _quote_problems(step: Step) -> Iterator[Problem]:
    """Find an open quote. Ansible splits free text into words, and knows nothing of shell comments."""
    if step.action and isinstance(text := step.action[1], str):
        open_quote = None
        for quote in re.findall(r"""(?<!\\)['"]""", text):
            open_quote = None if quote == open_quote else open_quote or quote
        if open_quote:
            hint = "close it; if it is an apostrophe, put the text under `cmd:`"
            yield step.action[2].error(
                "bad-task", f"a {open_quote} is never closed, which Ansible refuses", hint
            )


def _action_problems(play: Play, step: Step, modules: Modules) -> Iterator[Problem]:
    if step.action is None:
        if not step.misspelt:
            yield step.where.error(
                "bad-task", "this task names no module", "add one, such as `shell:`, under the same '-'"
            )
        return
    name, _, where = step.action
    others = [key for key in step.unknown_keys if key not in step.misspelt and key != where.path[-1]]
    found = [key for key in (name, *others) if module_of(play, step, modules, key)]
    for key in (name, *others) if found else others:
        if key not in found:
            hint = f"{did_you_mean(key, sorted(TASK_KEYWORDS))}A module's options are indented under it"
            yield (step.where / key).unknown_key(hint)
        elif key != found[0]:
            message = f"this task already runs '{found[0]}'"
            yield (step.where / key).error(
                "bad-task", message, f"start a new task with '- {key}:'", of_key=True
            )
    if "{{" in name or (found and found[0] != name):
        return
    module = module_of(play, step, modules, name)
    if module is None or module.absent_collection:
        yield _unknown_module(play, name, module, where, modules)
    elif is_builtin(module) and step.module not in _TAKE_ANY_OPTION:
        yield from _option_problems(step, module, modules)


def _unknown_module(play: Play, name: str, module: Module | None, where: Where, modules: Modules) -> Problem:
    collection = module.absent_collection if module else None
    if collection:
        common = (
            "ansible.builtin",
            "ansible.legacy",
            "ansible.posix",
            "community.general",
            "community.docker",
        )
        if meant := typo_of(collection, common):
            return where.error(
                "unknown-module", f"there is no collection '{collection}'", f"did you mean '{meant}'?", True
            )
        message = f"'{name}' needs the collection {collection}, which is not installed here"
        return where.warning(
            "unknown-module", message, f"ansible-galaxy collection install {collection}", True
        )
    hint = f"{did_you_mean(name, modules.names_like(name))}Modules of your own go in the scenario's library/"
    # A role that is installed elsewhere may bring modules along.
    report = where.warning if "roles" in play.entry.play_keywords else where.error
    return report("unknown-module", f"there is no module '{name}'", hint, True)


def _option_problems(step: Step, module: Module, modules: Modules) -> Iterator[Problem]:
    assert step.action
    # `shell` is `command` underneath, and `template` ends in `copy`.
    relative = modules.find({"shell": "command", "template": "copy"}.get(step.module, step.module))
    files = (*module.files, *(relative.files if relative else ()))
    # An action plugin may drop what it does not know. A module that is given it always refuses.
    is_strict = step.module in ("shell", "command") or not any(file.exists() for file in module.files[1:])
    for given, where in (step.action[1:], (step.task.get("args"), step.where / "args")):
        for key, value in given.items() if isinstance(given, dict) else ():
            if not isinstance(key, str) or "{{" in key or key == "args" or _is_option(key, files):
                continue
            message = f"'{step.module}' has no option '{key}'"
            is_fatal = is_strict and step.is_certain and "omit" not in str(value)
            if key in TASK_KEYWORDS:
                hint = "it is a keyword of the task: indent it less"
                yield (where / key).warning("unknown-option", message, hint, True).stopping_deploy(is_fatal)
            elif meant := misspelt_key(key, _options(files)):
                yield (where / key).error("unknown-option", message, f"did you mean '{meant}'?", True)
            else:
                hint = f"{did_you_mean(key, _options(files))}`ansible-doc {step.module}` lists them"
                yield (where / key).warning("unknown-option", message, hint, True).stopping_deploy(is_fatal)


@cache
def _is_option(key: str, files: tuple[Path, ...]) -> bool:
    """Accept any key of the module's documentation, any alias, and any quoted word of its code."""
    sources = [*map(text_of, files), shared_options()]
    if any(
        form in source for source in sources for form in (f"  {key}:", f"'{key}'", f'"{key}"', f" {key}=dict")
    ):
        return True
    aliases = re.compile(rf"aliases:\s*(\[[^\]]*|(- \w+\s+)*- )\b{re.escape(key)}\b")
    fragments = (text.partition("extends_documentation_fragment")[2][:150] for text in sources)
    return any(map(aliases.search, sources)) or any(re.search(r"\burl\b", text) for text in fragments)


@cache
def _options(files: tuple[Path, ...]) -> list[str]:
    names = []
    for source in (*map(text_of, files), shared_options()):
        if section := re.search(r"^options:\n(?:#.*\n|\n)*(( +).*\n(?:[ #].*\n|\n)*)", source, re.MULTILINE):
            names += re.findall(rf"^{section[2]}(\w+):", section[1], re.MULTILINE)
    return list(dict.fromkeys(names))
