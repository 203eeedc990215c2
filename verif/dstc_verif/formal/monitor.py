"""A monitor: a design under proof, its free inputs, and what is assumed, required and covered."""

from collections.abc import Iterator
from typing import Any, TypeVar

from amaranth import Cat, ClockDomain, ClockSignal, Const, Module, ResetSignal, Signal, Value
from amaranth.hdl import Fragment
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

_Component = TypeVar("_Component", bound=wiring.Component)


class Monitor:
    """Gathers the claims about one design. Logic that they need goes into `m`."""

    def __init__(self) -> None:
        self.m = Module()
        self.inputs: list[Value] = []
        self.assumptions: list[Value] = []
        self.designs: list[str] = []
        self.premises: dict[str, None] = {}
        """The assumptions in words, with anything else that the proof takes for granted."""
        self.requirements: dict[str, list[Value]] = {}
        self.covers: dict[str, Value] = {}
        self._fragments: list[Fragment] = []

    def add(self, design: _Component, **driven: Any) -> _Component:
        """Put `design` in. Inputs that are not `driven` take any value in every cycle."""
        self.designs.append(type(design).__name__)
        self._fragments.append(Fragment.get(design, None))
        self.m.submodules += self._fragments[-1]
        for path, member, port in design.signature.flatten(design):
            if member.flow == In and isinstance(Value.cast(port), Signal):
                name = "_".join(map(str, path))
                value = driven.pop(name) if name in driven else self.free(member.shape)
                self.m.d.comb += port.eq(value)
        assert not driven, f"no such inputs: {list(driven)}"
        return design

    def parts(self, kind: type[_Component]) -> list[_Component]:
        """The sub-components of one class, at any depth, so that their ports can be watched."""

        def origins(fragment: Any) -> Iterator[object]:
            yield from fragment.origins or ()
            for child, _, _ in fragment.subfragments:
                yield from origins(child)

        found = [each for top in self._fragments for each in origins(top) if isinstance(each, kind)]
        assert found, f"the design has no {kind.__name__}"
        return found

    def free(self, shape: Any = 1) -> Any:
        """Any value, chosen anew in every cycle."""
        signal = Signal(shape, name="free")
        self.inputs.append(Value.cast(signal))
        return signal

    def constant(self, shape: Any) -> Any:
        """Any value, the same for all time: a claim about it is a claim about each."""
        signal = Signal(shape, name="constant", reset_less=True)
        self.m.d.sync += signal.eq(signal)
        return signal

    def past(self, value: Any, cycles: int = 1) -> Any:
        """`value` as it was `cycles` ago, or 0 if that is before the end of reset."""
        for _ in range(cycles):
            earlier = Signal(value.shape(), name="past")
            self.m.d.sync += earlier.eq(value)
            value = earlier
        return value

    def after(self, cycles: int) -> Any:
        """High once `cycles` cycles have passed since reset."""
        return self.past(Const(1), cycles)

    def since(self, start: Any, stop: Any = 0) -> Signal:
        """High from the cycle after `start`, until the cycle after `stop`."""
        flag = Signal(name="since")
        self.m.d.sync += flag.eq((flag | start) & ~Value.cast(stop))
        return flag

    def assume(self, premise: str, holds: Any, when: Any = 1) -> None:
        self.premises[premise] = None
        self.assumptions.append(_implies(when, holds))

    def require(self, claim: str, holds: Any, when: Any = 1) -> None:
        """A claim may be made several times, for example once for each lane."""
        self.requirements.setdefault(claim, []).append(_implies(when, holds))

    def cover(self, situation: str, happens: Any) -> None:
        self.covers[situation] = Value.cast(happens).bool()


class Miter(wiring.Component):
    """A monitor as a circuit that resets itself once, and has a `found` bit for each way to stop:
    first the broken requirements, then the covers. None rises once an assumption has failed.
    """

    clock: Signal
    free: Signal
    found: Signal

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        found = len(monitor.requirements) + len(monitor.covers)
        free = len(Cat(monitor.inputs))
        super().__init__({"clock": In(1), "free": In(free), "found": Out(found)})

    def elaborate(self, platform: object) -> Module:
        m, monitor = Module(), self._monitor
        m.domains.sync = ClockDomain()
        m.submodules.monitor = monitor.m
        started, counts, counted = Signal(reset_less=True), Signal(), Signal(init=1)
        m.d.sync += [started.eq(1), counted.eq(counts)]
        broken = [~Cat(each).all() for each in monitor.requirements.values()]
        m.d.comb += [
            ClockSignal().eq(self.clock),
            ResetSignal().eq(~started),
            Cat(monitor.inputs).eq(self.free),
            counts.eq(started & counted & Cat(monitor.assumptions).all()),
            self.found.eq(Cat(each & counts for each in [*broken, *monitor.covers.values()])),
        ]
        return m


def _implies(condition: Any, consequence: Any) -> Value:
    return ~Value.cast(condition).bool() | Value.cast(consequence).bool()
