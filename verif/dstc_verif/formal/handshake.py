"""Every stream keeps the handshake: what is offered stays offered, unchanged, until it is taken."""

from collections.abc import Iterator
from typing import Any

from amaranth import Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.core.control import TileControl
from dstc_hw.core.core import Core
from dstc_hw.logic import transfer
from dstc_model.config import Config

from .marks import stand_ins
from .monitor import Monitor


def engine_rests_for_c_and_d(monitor: Monitor, config: Config) -> None:
    """What the proofs of the handshake and of the mergers assume about the tile control."""
    with stand_ins(monitor):
        core = monitor.add(Core(config))
    (control,) = monitor.parts(TileControl)
    monitor.require("no product is in flight while D is offered", ~control.busy, when=core.d.valid)
    rested = ~control.busy & ~monitor.past(control.busy)
    monitor.require("sums are loaded and cleared only at rest", rested, when=control.sums.write)
    monitor.require("no beat is offered just after it is written", _settled(monitor, control))
    monitor.cover("D after products", core.d.valid & monitor.since(core.active))


def streams_keep_the_handshake(monitor: Monitor, config: Config) -> None:
    """The core's D, and each stream between its blocks, if the steps and C keep it too."""
    with stand_ins(monitor):
        core = monitor.add(Core(config))
    (control,) = monitor.parts(TileControl)
    monitor.assume("D is offered only at rest", ~control.busy, when=core.d.valid)
    monitor.assume("no beat is offered as it is written", _settled(monitor, control))
    for _, port in _streams(core, In):
        steady = is_steady(monitor, port.valid, port.ready, port.payload)
        monitor.assume("steps and C keep the handshake", steady)
    for part in monitor.parts(wiring.Component):
        for name, port in _streams(part, Out):
            steady = is_steady(monitor, port.valid, port.ready, port.payload)
            monitor.require(f"{type(part).__name__}.{name} is steady", steady)
    for name, port in [*_streams(core, In), *_streams(core, Out)]:
        waited = monitor.past(port.valid & ~port.ready)
        monitor.cover(f"{name} moves after a wait", waited & transfer(port))


def is_steady(monitor: Monitor, valid: Value, ready: Value, payload: Any) -> Value:
    """Low in a cycle that withdraws or changes an offer."""
    payload = Value.cast(payload)
    waited: Value = monitor.past(valid & ~ready)
    return Value.cast(~waited | valid & (payload == Value.cast(monitor.past(payload))))


def _settled(monitor: Monitor, control: TileControl) -> Value:
    """A router may write a cycle late, which must not change the beat on offer."""
    same = monitor.past(control.sums.write_index) == control.d.p.index
    return Value.cast(~(control.d.valid & monitor.past(control.sums.write) & same))


def _streams(part: wiring.Component, flow: wiring.Flow) -> Iterator[tuple[str, Any]]:
    for name, member in part.signature.members.items():
        port = getattr(part, name)
        if member.flow == flow and isinstance(getattr(port, "signature", None), stream.Signature):
            yield name, port
