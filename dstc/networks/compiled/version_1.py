"""Migrates the index of a compiled folder of version 1. Its program stays as it is."""

from typing import Any

import numpy as np

from dstc_model.graph.schema import ARRAY
from dstc_model.isa.instructions import INSTRUCTION_BYTES, Wait, encode


def migrated_part(part: dict[str, Any], image: bytes, arrays: bytes) -> dict[str, Any]:
    """`image` is this part's share of image.bin."""
    tensors, registers = part["inputs"] + part["outputs"], part["registers"]
    graph = [_operation(each, number, arrays) for number, each in enumerate(part["operations"])]
    for tensor in tensors:
        graph[tensor["operation"]] |= {"name": tensor["name"], "scale": tensor["scale"]}
        tensor["tiles"] = tensor.pop("layout")
        tensor["coding"] = tensor["coding"] and dict(
            zip(("scale", "zero", "dtype"), tensor["coding"], strict=True)
        )
    # A fence ended each pass over memory.
    code = np.frombuffer(image[registers["program"] - registers["output_end"] :], np.uint8)
    is_fence = code.reshape(-1, INSTRUCTION_BYTES) == list(encode(Wait(stores=1)))
    passes = [0, *(np.flatnonzero(is_fence.all(axis=1)) + 1).tolist()]
    counts = [1 + _copies(graph, number, arrays) for number in range(len(graph) - 1)]
    starts = [*enumerate(passes[n] for n in np.cumsum([0, *counts]))]
    return part | {"graph": graph, "starts": starts}


def _operation(stored: dict[str, Any], number: int, arrays: bytes) -> dict[str, Any]:
    """Version 1 stored no names, and told the kinds apart by the fields that they filled."""
    terms, pooling, scaling = stored["terms"], stored["pooling"], stored["scaling"]
    if pooling:
        kind = "average_pool" if pooling["weights"] else "max_pool"
    else:
        kind = "convolution" if terms else "input"
    for each in (readers := [pooling] if pooling else terms):
        keys = "kernel", "stride", "padding", "dilation"
        geometry = dict(zip(keys, each["geometry"], strict=True), spacing=(1, 1))
        each |= {"geometry": geometry, "first_filter": 0, "first_channel": 0}
        each |= {"transposed": False, "underflow": None}
    return (stored | (pooling or {})) | {
        "kind": kind,
        "name": f"{kind}_{number}",
        "sources": [each["source"] for each in readers],
        "bounds": ARRAY.read(stored["bounds"], arrays).tolist(),
        "scaling": scaling and {"multiplier": scaling[0], "shift": scaling[1]},
        "scale": 1,
        "saturates": (False, False),
        "calibrated": False,
        **dict.fromkeys(("lookup", "line")),
    }


def _copies(graph: list[dict[str, Any]], number: int, arrays: bytes) -> int:
    """How many more passes put an operation's result into the forms that its readers wanted."""
    pixels = any(each["pooling"] and each["sources"] == [number] for each in graph)
    terms = (term for each in graph for term in each["terms"] if term["source"] == number)
    strides = {tuple(term["geometry"]["stride"]) for term in terms}
    if not graph[number]["sources"] and len(strides) == 1 and not pixels:
        return 0
    scaling = (graph[number]["scaling"] or {}).values()
    by_channel = any(np.ptp(ARRAY.read(each, arrays)) for each in scaling)
    as_planes = (1, 1) in strides or by_channel or not graph[number]["sources"]
    gathered = strides - {(1, 1)}
    return len(gathered) + bool(as_planes and (pixels or gathered))
