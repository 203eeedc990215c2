"""One part's drafts as a program, with the values that cross to and from the host."""

from collections.abc import Iterable
from dataclasses import replace
from math import ceil, log2

import ml_dtypes
import numpy as np

from dstc.running.notes import Notes
from dstc_model.compiler.whole import compile_network
from dstc_model.config import Config
from dstc_model.config.operand_types import DType
from dstc_model.network import Operation

from .drafts import Coding, Draft
from .model import Part, Tensor
from .numbers import Stored, calibrated, in_floats, in_integers
from .reading import Reading
from .splitting import Split

HEADROOM = 2
"""Between a sample's largest value and the largest that a float type holds."""


def compiled_part(needed: Split, part: int, config: Config, tuned: bool, notes: Notes) -> Part:
    reading = needed.reading
    drafts = {number: reading.drafts[number] for number in sorted(needed.drafts[part])}
    read = {source for draft in drafts.values() for source in draft.sources}
    outputs = {name: reading.views[name].draft for name in needed.outputs[part]}
    for name, number in outputs.items():
        if number in read:  # an output is not encoded, so it is a copy that nothing reads
            own, copy = drafts[number], reading.drafts.as_sum(reading.views[name], may_grow=False)
            outputs[name] = max(drafts) + 1
            drafts[outputs[name]] = replace(copy, bounds=own.bounds, step=own.step)

    if config.dtype.floating:
        stored = _floats(reading, drafts, config.dtype, notes)
    else:
        stored = _integers(reading, drafts, read, config.dtype, notes)
    places = {number: place for place, number in enumerate(drafts)}
    network = [_renumbered(each.operation, places) for each in stored.values()]

    def tensor(name: str, coding: Coding | None, number: int) -> Tensor:
        values, (operation, scale) = reading.values[name], stored[number]
        kind = values.shape, values.dtype.name, coding
        return Tensor(name, *kind, places[number], scale, operation.zero)

    return Part(
        network,
        compile_network(network, config, tuned),
        [tensor(*draft.given, number) for number, draft in drafts.items() if draft.given],
        [tensor(name, reading.views[name].coding, number) for name, number in outputs.items()],
    )


def _floats(
    reading: Reading, drafts: dict[int, Draft], dtype: DType, notes: Notes
) -> dict[int, Stored]:
    scale = _float_scale(reading, drafts.values(), dtype) if reading.sampled else 1.0
    stored = {number: in_floats(draft, dtype, scale) for number, draft in drafts.items()}
    real = sum(np.count_nonzero(term.w) for draft in drafts.values() for term in draft.terms)
    kept = sum(np.count_nonzero(term.w) for each, _ in stored.values() for term in each.terms)
    if kept < real:
        notes.add(reading.graph.path.name, f"{real - kept:,} weight(s) round to zero in {dtype}")
    return stored


def _integers(
    reading: Reading, drafts: dict[int, Draft], read: set[int], dtype: DType, notes: Notes
) -> dict[int, Stored]:
    stored: dict[int, Stored] = {}
    for number, draft in drafts.items():
        if number in read and draft.step is None:
            draft = calibrated(draft, reading.sample(draft.makes), dtype)
        stored[number] = in_integers(draft, dtype, lambda source: stored[source].scale)
        if number in read and stored[number].operation.zero and draft.bounds[0] == 0:
            notes.add(draft.makes, f"it needs an offset in {dtype}, so its zeros are not skipped")
    return stored


def _float_scale(reading: Reading, drafts: Iterable[Draft], dtype: DType) -> float:
    """The power of two that keeps a sample's activations from overflowing, or 1."""
    samples = (reading.sample(draft.makes) for draft in drafts if draft.makes)
    peak = max(float(np.abs(x[np.isfinite(x)]).max(initial=0)) for x in samples)
    excess = HEADROOM * peak / float(ml_dtypes.finfo(dtype.operand).max)
    return 2.0 ** ceil(log2(excess)) if excess > 1 else 1.0


def _renumbered(operation: Operation, places: dict[int, int]) -> Operation:
    terms = tuple(replace(term, source=places[term.source]) for term in operation.terms)
    pooling = operation.pooling
    pooling = pooling and replace(pooling, source=places[pooling.source])
    return replace(operation, terms=terms, pooling=pooling)
