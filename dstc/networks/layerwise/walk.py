"""One pass over a graph: each product on a core, and the stretches between them on the host."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby

from dstc.frontends.onnx.counting import count_macs, multiplies
from dstc.frontends.onnx.graph import Node, OnnxGraph, Values, reads, writes
from dstc.frontends.onnx.host import Host
from dstc.frontends.onnx.products import also_reads, constant_operands, is_product, readings
from dstc.frontends.parts import HostNode
from dstc.networks.ledger import Ledger
from dstc_model.errors import InputError, Unsuitable

from .cores import Cores
from .stacking import in_stacks, stackable_inputs


class LayerWalk:
    def __init__(
        self, graph: OnnxGraph, cores: Cores, ledger: Ledger, product_done: Callable[[], object]
    ) -> None:
        self.host_nodes: list[HostNode] = []
        self._graph, self._cores, self._ledger = graph, cores, ledger
        self._host, self._product_done = Host(graph, ledger.notes), product_done

    def run(
        self, nodes: Sequence[Node], given: Sequence[Values], wanted: Collection[str]
    ) -> list[Values]:
        """What `nodes` make of each sample's values, as far as it is wanted."""
        steps = _steps(nodes)
        last_use = {name: index for index, step in enumerate(steps) for name in self._uses(step)}
        last_use |= dict.fromkeys(wanted, len(steps))
        samples = [self._graph.weights | values for values in given]
        for index, step in enumerate(steps):
            if multiplies(step[0]):
                made = self._multiply_each(step[0], samples)
                self._product_done()
            else:
                names = (name for node in step for name in writes(node))
                later = {name for name in names if last_use.get(name, index) > index}
                made = self._host.run_each(step, samples, later)
                self.host_nodes += (HostNode(node.name, node.op_type, None) for node in step)
            spent = [name for name in self._uses(step) if last_use[name] == index]
            for values, more in zip(samples, made, strict=True):
                values |= more
                for name in spent:
                    values.pop(name, None)
        return [{name: values[name] for name in wanted} for values in samples]

    def _uses(self, step: list[Node]) -> list[str]:
        names = [name for node in step for name in reads(node)]
        return names + (also_reads(self._graph, step[0]) if is_product(step[0]) else [])

    def _multiply_each(self, node: Node, samples: list[Values]) -> list[Values]:
        if samples[1:] and (names := stackable_inputs(self._graph, node, samples[0])):
            with suppress(Unsuitable):
                on_core = partial(self._on_core, node)
                return in_stacks(on_core, samples, names, self._cores.input_shift)
        return [self._multiply(node, values) for values in samples]

    def _multiply(self, node: Node, values: Values) -> Values:
        try:
            return self._on_core(node, values)
        except Unsuitable as obstacle:
            reason = str(obstacle)
        except InputError as error:
            raise InputError(f"{self._graph.path}: node {node.name!r}: {error}") from None
        except (ValueError, LookupError, TypeError) as error:  # what the baseline let pass
            raise InputError(
                f"{self._graph.path}: node {node.name!r} is malformed ({error}); export it again"
            ) from None
        made = self._host.run([node], values, writes(node))
        macs = count_macs(node, values | made)
        self.host_nodes.append(HostNode(node.name, node.op_type, reason, macs))
        self._ledger.notes.add(node.name, f"left on the host, as {reason}")
        return made

    def _on_core(self, node: Node, values: Values) -> Values:
        obstacle = Unsuitable(f"the core does not take this {node.op_type}")
        for product in readings(self._graph, node, values) if is_product(node) else ():
            has_weights = any(constant_operands(self._graph, node))
            try:
                return {node.output[0]: self._cores.compute(product, node.name, has_weights)}
            except Unsuitable as error:
                obstacle = error
        raise obstacle


def _steps(nodes: Sequence[Node]) -> list[list[Node]]:
    """Each node that multiplies matrices alone, and each stretch of the others."""
    steps = []
    for alone, group in groupby(nodes, multiplies):
        stretch = list(group)
        steps += [[node] for node in stretch] if alone else [stretch]
    return steps
