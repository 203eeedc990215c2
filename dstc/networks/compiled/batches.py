"""A model whose batch is open takes any number of images, a compiled batch at a time."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np

from dstc.frontends.models import baseline
from dstc.frontends.onnx.graph import OnnxGraph, Values
from dstc.frontends.onnx.inputs import bind
from dstc.networks.drift import errors
from dstc_model.errors import InputError
from dstc_model.workloads import Array

BATCH = "DATA_BATCH"
"""ONNX's denotation of such an axis. In a compiled folder its size is the compiled batch's."""
TOLERANCE = 0.01
"""By which an image's outputs may change with the other images, as sums are reordered."""


def mark_open_batch(host: OnnxGraph, model: OnnxGraph, sample: Values) -> None:
    """Mark the host's inputs, if the model's first axis is open and counts independent images.

    Another open axis, such as the tokens that attention mixes, must keep its compiled size.
    """
    shapes = {name: kind.tensor_type.shape.dim for name, kind in model.inputs.items()}
    names = [name for name, sides in shapes.items() if sides and sides[0].dim_value <= 0]
    sides = [host.inputs[name].tensor_type.shape.dim[0] for name in names]
    if len({side.dim_value for side in sides}) == 1 and _are_independent(model, sample, names):
        for side in sides:
            side.denotation = BATCH


def batches(
    host: OnnxGraph, given: Mapping[str, Array] | Sequence[Array]
) -> list[tuple[Values, int]]:
    """The inputs of each run, and its images. The last is filled up with copies of an image."""
    kinds, size = deepcopy(host.inputs), compiled_size(host)
    for name in (names := _batched(host)):
        kinds[name].tensor_type.shape.dim[0].dim_param = "N"
    inputs = bind(replace(host, inputs=kinds), given)
    if not names:
        return [(inputs, size)]
    count, *others = {len(inputs[name]) for name in names}
    if others or not count:
        raise InputError(
            f"{host.path}: give {', '.join(names)} the same number of images, and some"
        )

    def batch(first: int) -> Values:
        images = range(first, first + size)
        return inputs | {name: inputs[name].take(images, 0, mode="clip") for name in names}

    return [(batch(first), min(size, count - first)) for first in range(0, count, size)]


def joined(host: OnnxGraph, results: Sequence[tuple[Values, int]]) -> Values:
    """From the outputs of each run, and its images, the outputs of all those images."""
    if not _batched(host):
        return results[0][0]

    def rows(name: str) -> Iterator[Array]:
        for outputs, images in results:
            yield outputs[name][: len(outputs[name]) * images // compiled_size(host)]

    return {name: np.concatenate([*rows(name)]) for name in host.outputs}


def compiled_size(host: OnnxGraph) -> int:
    sizes = (host.inputs[name].tensor_type.shape.dim[0].dim_value for name in _batched(host))
    return next(sizes, 1)


def _batched(host: OnnxGraph) -> list[str]:
    shapes = {name: kind.tensor_type.shape.dim for name, kind in host.inputs.items()}
    return [name for name, sides in shapes.items() if sides and sides[0].denotation == BATCH]


def _are_independent(model: OnnxGraph, inputs: Values, names: list[str]) -> bool:
    """Whether a batch gives the same outputs alone, and between two others."""
    among, inputs, random = {}, dict(inputs), np.random.default_rng(0)
    for name in names:
        # Made-up integers are 0 or 1, which any table of embeddings has.
        own, other = (2 * random.random((2, *inputs[name].shape))).astype(inputs[name].dtype)
        if not inputs[name].any():
            inputs[name] = own
        among[name] = np.concatenate([other, inputs[name], other])
    try:
        alone, together = (baseline(model, each).outputs for each in (inputs, inputs | among))
    except InputError:
        return False
    if not all(isinstance(y, np.ndarray) and y.ndim for y in (*alone.values(), *together.values())):
        return False
    middle = {name: np.array_split(y, 3)[1] for name, y in together.items()}
    return all(relative <= TOLERANCE for _, relative in errors(middle, alone).values())
