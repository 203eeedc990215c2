"""Watches the core's ports on every edge: for unknowns, for `idle`, and for cover points."""

from collections import Counter
from typing import Any

from cocotb.triggers import RisingEdge

from dstc_model.config import Config

_FLAGS = "step_valid step_ready c_valid c_ready d_valid d_ready idle active"


class PortWatcher:
    """Start `watch` once the core is idle after reset. Reading an X or a Z raises.

    D's payload is read only while it is valid. At other times `condensed` may show the sums of a
    bank that an idle lane has chosen, by a row that it has not been given since power-up.
    """

    def __init__(self, dut: Any, config: Config) -> None:
        self._dut, self._config = dut, config
        self.hits: Counter[str] = Counter()
        self.active = 0
        """Cycles with `active` high."""
        self.wrong_idle = 0
        """Cycles in which `idle` was not what the streams imply."""
        self._beats = 0
        self._previous = 0, 0
        self._running = False

    async def watch(self) -> None:
        dut, hits = self._dut, self.hits
        flags = [getattr(dut, name) for name in _FLAGS.split()]
        outputs = dut.d_index, dut.d_sums, dut.d_last
        occupied = False
        while True:
            await RisingEdge(dut.clk)
            step, step_ready, c, c_ready, d, d_ready, idle, active = (bool(f.value) for f in flags)
            *_, last_beat = (int(port.value) if d else 0 for port in outputs)
            self.active += active
            self.wrong_idle += idle == occupied
            occupied = not (d and d_ready and last_beat) if occupied else step
            hits["step_refused"] += self._running and step and not step_ready
            hits["step_gap"] += self._running and not step
            hits["c_gap"] += c_ready and not c
            if step and step_ready:
                self._step_taken()
            if d:
                hits["next_tile_waiting"] += step
                hits["last_beat_held" if last_beat else "d_held"] += not d_ready
                if d_ready:
                    self._beat_taken(last_beat)

    def _step_taken(self) -> None:
        dut, hits = self._dut, self.hits
        tile, bitmaps = self._config.tile, (dut.step_a_bitmap, dut.step_b_bitmap)
        for number in range(self._config.pack):
            a, b = (int(port.value) >> number * tile & (1 << tile) - 1 for port in bitmaps)
            hits["empty_step"] += number == 0 and not (a and b)
            hits["full_step"] += (a & b).bit_count() == tile
            again = (self._running or number > 0) and (a, b) == self._previous
            hits["same_sum_next_step"] += again and (a * b).bit_count() == 1
            self._previous = a, b
        if not self._running:
            hits["with_c" if dut.step_with_c.value else "without_c"] += 1
            hits["one_step_tile"] += bool(dut.step_last.value)
        self._running = not dut.step_last.value

    def _beat_taken(self, last: int) -> None:
        self._beats += 1
        if last:
            self.hits["all_beats" if self._beats == self._config.beats else "beats_skipped"] += 1
            self._beats = 0
