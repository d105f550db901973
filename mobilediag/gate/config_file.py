"""`mobilediag.toml`, or `[tool.mobilediag]` in `pyproject.toml`, as a Config. docs/ci.md describes the keys."""

import os
import tomllib
from collections.abc import Iterator
from functools import partial
from typing import Any, cast, get_args

from mobilediag.base import defaults
from mobilediag.base.rule_pages import all_rules, known_name
from mobilediag.checks.faults import all_faults
from mobilediag.errors import MobilediagError
from mobilediag.gate.config import Config, Ignore, ModelPattern, Settings, resembles_our_name
from mobilediag.gate.stored import chosen, keyed, read_stored, typed
from mobilediag.ir.sizes import Sizes, parse_sizes
from mobilediag.results import FailOn
from mobilediag.target import TargetOptions, parse_target

_MODE_KEYS = ("precision", "memory", "converter")
_TARGET_KEYS = ("backend", "mnn", *_MODE_KEYS)
_LIMIT_TABLES = {rule.config_table: rule.name for rule in all_rules().values() if rule.config_table}
_MODEL_KEYS = ("targets", *_TARGET_KEYS, "shapes", "dims", "inputs", "thresholds", *_LIMIT_TABLES)
_KEYS = (*_MODEL_KEYS, "fail-on", "baseline", "models", "ignore")
_IGNORE_KEYS = ("rule", "kind", "reason", "nodes", "models", "up-to", *_TARGET_KEYS)
_DEEPEST_MISNAMED = 3  # as in [tool.poetry.mobilediag]


def read_config(path: str) -> Config | None:
    """None for a pyproject.toml without our table."""
    return read_stored(path, "configuration", tomllib.loads, partial(_config, path))


def _config(path: str, document: dict[str, Any]) -> Config | None:
    tools, folder, shared = document.get("tool"), os.path.dirname(path), os.path.basename(path) == "pyproject.toml"
    if misnamed := next(_misnamed_tables(document), None):
        remedy = "name it [tool.mobilediag]" if shared else "this file's keys need no table around them"
        raise MobilediagError(f"the table [{misnamed}] would not be read; {remedy}")
    if isinstance(tools, dict) and "mobilediag" in tools:
        if not shared and (strays := [key for key in document if key in _KEYS]):
            raise MobilediagError(f"{strays[0]} stands outside [tool.mobilediag], where the other keys are")
        table = keyed(tools["mobilediag"], _KEYS, "[tool.mobilediag]")
    elif shared:
        return None
    else:
        table = keyed(document, _KEYS, "")
    settings = [_settings(table, "", None, folder)]
    models = table.get("models", {})
    if isinstance(models, list):
        models = {pattern: {} for pattern in _strings(models, "models")}
    for pattern, section in typed(models, dict, "models").items():
        where = f'models."{pattern}"'
        if {"onnx", "mnn"} & {key for key, value in typed(section, dict, where).items() if isinstance(value, dict)}:
            raise MobilediagError('a model\'s path needs quotes, as in [models."model.onnx"]')
        keyed(section, _MODEL_KEYS, where)
        settings.append(_settings(section, f"{where}.", _pattern(pattern, folder), folder))
    entries = table.get("ignore", [])
    entries = [entries] if isinstance(entries, dict) else typed(entries, list, "ignore")
    return Config(
        path,
        tuple(settings),
        tuple(_ignore(entry, f"ignore {number}", folder) for number, entry in enumerate(entries, 1)),
        cast(FailOn, chosen(table.get("fail-on", defaults.FAIL_ON), get_args(FailOn), "value", "fail-on")),
        _file(table, "baseline", "", folder),
    )


def _misnamed_tables(table: dict[str, Any], above: tuple[str, ...] = ()) -> Iterator[str]:
    """Tables that were meant for us. One that names us as a dependency or a script has none of our keys."""
    for key, value in table.items():
        names = (*above, f'"{key}"' if "." in key else key)
        inner = value[0] if isinstance(value, list) and value else value
        if not isinstance(inner, dict) or names == ("tool", "mobilediag") or names[0] in _KEYS:
            continue
        if any(map(resembles_our_name, key.split("."))):
            if ".".join(above).lower() in ("", "tool", "tools") or not inner.keys().isdisjoint(_KEYS):
                yield ".".join(names)
        elif len(names) < _DEEPEST_MISNAMED:
            yield from _misnamed_tables(inner, names)


def _portable(path: str) -> str:
    """One file serves a team's Windows machines and its Linux CI."""
    if any(character < " " for character in path):
        raise MobilediagError(f"the path {path!r} holds a control character; write / in place of each backslash")
    return path.replace("\\", "/")


def _file(table: dict[str, Any], key: str, prefix: str, folder: str) -> str | None:
    return os.path.join(folder, _portable(typed(table[key], str, prefix + key))) if key in table else None


def _pattern(text: str, folder: str) -> ModelPattern:
    return ModelPattern.expand(_portable(text), folder)


def _settings(table: dict[str, Any], prefix: str, models: ModelPattern | None, folder: str) -> Settings:
    thresholds = {}
    for rule, values in keyed(table.get("thresholds", {}), all_rules(), f"{prefix}thresholds").items():
        thresholds[rule] = _limits(values, rule, f"{prefix}thresholds.{rule}")
    for key, rule in _LIMIT_TABLES.items():
        if key in table:
            thresholds[rule] = _limits(table[key], rule, prefix + key)
    target = _target(table, prefix)
    modes = {key: target.pop(key) for key in _MODE_KEYS if key in target}
    inputs = _file(table, "inputs", prefix, folder)
    return Settings(_sizes(table, prefix), thresholds, _targets(table, target, prefix), modes, models, inputs)


def _limits(values: object, rule: str, where: str) -> dict[str, int]:
    return {
        key: _count(value, f"{where}.{key}")
        for key, value in keyed(values, all_rules()[rule].thresholds, where).items()
    }


def _count(value: object, where: str) -> int:
    if (count := typed(value, int, where)) < 1:
        raise MobilediagError(f"{where} must be 1 or more")
    return count


def _sizes(table: dict[str, Any], prefix: str) -> Sizes:
    shapes, dims = (typed(table.get(key, {}), dict, prefix + key) for key in ("shapes", "dims"))
    for name, shape in shapes.items():
        where = f"{prefix}shapes.{name}"
        if isinstance(shape, dict):
            raise MobilediagError(f'{where} is not a shape; a name with a dot needs quotes, as in "input.1"')
        for size in () if isinstance(shape, str) else typed(shape, list, where):
            typed(size, int, f"each size of {where}")
    return parse_sizes(shapes, {name: typed(size, int, f"{prefix}dims.{name}") for name, size in dims.items()})


def _targets(table: dict[str, Any], single: TargetOptions, prefix: str) -> tuple[TargetOptions, ...]:
    if "targets" not in table:
        return (single,) if single else ()
    where = f"{prefix}targets"
    if single:
        raise MobilediagError(f"{prefix}{next(iter(single))} and {where} exclude each other")
    entries = [
        {"backend": entry} if isinstance(entry, str) else entry for entry in typed(table["targets"], list, where)
    ]
    if not entries:
        raise MobilediagError(f"{where} is empty")
    return tuple(_target(keyed(entry, _TARGET_KEYS, where), f"{where}.") for entry in entries)


def _target(table: dict[str, Any], prefix: str) -> TargetOptions:
    target = {key: table[key] for key in _TARGET_KEYS if key in table}
    for key, value in target.items():
        for text in value if key == "converter" and isinstance(value, list) else [value]:
            typed(text, str, prefix + key)
    parse_target(**target)  # so that the error names this file
    return target


def _strings(value: object, where: str) -> list[str]:
    items = [value] if isinstance(value, str) else typed(value, list, where)
    if not items:
        raise MobilediagError(f"{where} is empty; leave it out to mean all")
    return [typed(item, str, f"each of {where}") for item in items]


def _ignore(entry: object, where: str, folder: str) -> Ignore:
    table = keyed(entry, _IGNORE_KEYS, where, required=["reason"])
    rule, kind = _rule_and_kind(table, where)
    if not all_rules()[rule].acceptable:
        raise MobilediagError(f"{where} names the rule {rule}; raise the {rule} instead")
    if not (reason := " ".join(typed(table["reason"], str, f"the reason of {where}").split())):
        raise MobilediagError(f"{where} needs a reason")
    nodes, models = (_strings(table[key], f"{key} in {where}") if key in table else [] for key in ("nodes", "models"))
    named = _target(table, f"{where}: ")
    target, _ = parse_target(**named)
    fields = [*named, "pinned"] if "mnn" in named else named
    return Ignore(
        rule,
        reason,
        kind,
        tuple(nodes),
        tuple(_pattern(pattern, folder) for pattern in models),
        {name: getattr(target, name) for name in fields},
        _count(table["up-to"], f"up-to in {where}") if "up-to" in table else None,
    )


def _rule_and_kind(table: dict[str, Any], where: str) -> tuple[str, str]:
    """`rule` may name a kind, as `explain` does. A finding that comes from no fault has its rule as its kind."""
    rule_of = {name: name for name in all_rules()} | {kind: fault.rule for kind, fault in all_faults().items()}
    rule, kind = (
        known_name(typed(table[key], str, f"the {key} of {where}"), rule_of, key) if key in table else ""
        for key in ("rule", "kind")
    )
    if not rule and not kind:
        raise MobilediagError(f"{where} needs the key 'rule' or 'kind'")
    if rule and kind and rule not in (kind, rule_of[kind]):
        raise MobilediagError(f"the kind {kind} in {where} belongs to the rule {rule_of[kind]}, not to {rule}")
    return rule_of[kind or rule], kind or ("" if rule in all_rules() else rule)
