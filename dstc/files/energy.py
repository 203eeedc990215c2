"""Energy tables, in JSON."""

import json
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from dstc_model.config import Config, HardwareOptions, Top
from dstc_model.errors import InputError
from dstc_synth.energy.events import EVENTS, TRAFFIC
from dstc_synth.energy.table import DEFAULT_TABLE, MEMORIES, Blocks, EnergyTable

from .output import StrPath
from .reading import naming, read_json

VERSION = 2
MAX_BYTES = 1 << 24
MAX_PJ = 1e12
_KEYS = "version", "source", *MEMORIES.values(), "cores", "accelerators"


def read_energy_table(path: StrPath | None = None) -> EnergyTable:
    """Read the user's energy table, or else the one that comes with dstc."""
    return _default() if path is None else _read(Path(path))


@cache
def _default() -> EnergyTable:
    return _read(DEFAULT_TABLE)


def table_text(table: EnergyTable) -> str:
    def listed(designs: Mapping[Config, Blocks]) -> list[dict[str, Any]]:
        return [{"config": each.options(), "blocks": blocks} for each, blocks in designs.items()]

    stored = {"version": VERSION, "source": table.source, **table.memories}
    stored |= {"cores": listed(table.cores), "accelerators": listed(table.accelerators)}
    return json.dumps(stored, indent=1) + "\n"


def _read(path: Path) -> EnergyTable:
    stored = read_json(path, "an energy table", MAX_BYTES, VERSION, f"start from {DEFAULT_TABLE}")
    with naming(path):
        return _table(stored, path.name)


def _table(stored: Any, name: str) -> EnergyTable:
    _object(stored, "the table", _KEYS)
    if not (isinstance(stored.get("cores"), list) and stored["cores"]):
        raise InputError('has no "cores"; give a list, each with its "config" and its "blocks"')
    if not isinstance(around := stored.get("accelerators", []), list):
        raise InputError('its "accelerators" are no list; give them as its "cores" are')
    cores, accelerators = _designs(stored["cores"], Top.CORE), _designs(around, Top.ACCELERATOR)
    memories = {event: _picojoules(stored.get(event), event) for event in MEMORIES.values()}
    return EnergyTable(str(stored.get("source") or name), cores, memories, accelerators)


def _designs(stored: list[Any], top: Top) -> dict[Config, Blocks]:
    designs: dict[Config, Blocks] = {}
    kind, events = (
        ("a core", EVENTS) if top is Top.CORE else ("an accelerator", (*EVENTS, *TRAFFIC))
    )
    for design in stored:
        given = _object(design, kind, ("config", "blocks")).get("config")
        options = _object(given, '"config"', HardwareOptions.__annotations__)
        config = (
            Config.of(**options).core if top is Top.CORE else Config.of(**options | {"top": top})
        )
        if config in designs:
            raise InputError(f"has {config} twice; keep one")
        blocks = _object(design.get("blocks"), '"blocks"')
        if not blocks or blocks.keys() & MEMORIES.keys():
            raise InputError(
                f"{config} has no block, or one called scratchpad or memory; name some"
            )
        designs[config] = {block: _costs(costs, block, events) for block, costs in blocks.items()}
    return designs


def _costs(stored: Any, block: str, events: Collection[str]) -> dict[str, float]:
    costs = _object(stored, f"the block {block[:40]!r}", events)
    return {event: _picojoules(pj, event) for event, pj in costs.items()}


def _object(stored: Any, what: str, keys: Collection[str] | None = None) -> Any:
    if not isinstance(stored, dict):
        raise InputError(f"{what} is {json.dumps(stored)[:40]}; give an object in braces")
    if keys is not None and (unknown := sorted(stored.keys() - set(keys))):
        raise InputError(f"{what} has the unknown key {unknown[0][:40]!r}; use {', '.join(keys)}")
    return stored


def _picojoules(stored: Any, event: str) -> float:
    if type(stored) not in (int, float) or not 0 <= stored <= MAX_PJ:
        raise InputError(f'"{event}" is {json.dumps(stored)[:40]}; give picojoules, from 0 to 1e12')
    return float(stored)
