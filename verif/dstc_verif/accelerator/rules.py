"""A monitor of the AXI rules, for what the accelerator drives on both its ports."""

from collections import Counter, deque
from typing import Any

from cocotb.triggers import RisingEdge

DRIVEN = {
    "m_axi_ar": ("addr", "len", "size", "burst", "cache"),
    "m_axi_aw": ("addr", "len", "size", "burst", "cache"),
    "m_axi_w": ("data", "strb", "last"),
    "s_axil_r": ("data", "resp"),
    "s_axil_b": ("resp",),
}
BUFFERABLE = 0b0001
ANSWERS = "m_axi_r", "m_axi_b"


class Rules:
    """`stalls` and `transfers` count by channel, so that a bench can show what it exercised."""

    def __init__(self, dut: Any) -> None:
        self._dut = dut
        self.stalls: Counter[str] = Counter()
        self.transfers: Counter[str] = Counter()
        self.open_reads = self.open_writes = self.most_reads = self.writes_offered = 0
        self._lengths: deque[int] = deque()
        self._bursts: deque[int] = deque()
        self._beats = 0

    def high(self, name: str) -> bool:
        """Raises on X."""
        return bool(int(getattr(self._dut, name).value))

    async def watch(self) -> None:
        held: dict[str, dict[str, int]] = {}
        while True:
            await RisingEdge(self._dut.clk)
            for channel, fields in DRIVEN.items():
                if not self.high(f"{channel}valid"):
                    assert channel not in held, f"{channel}valid fell before its transfer"
                    continue
                payload = {name: int(getattr(self._dut, channel + name).value) for name in fields}
                self.writes_offered += (
                    channel == "m_axi_w" and not self._beats and channel not in held
                )
                assert held.pop(channel, payload) == payload, f"{channel} changed while it waited"
                if self.high(f"{channel}ready"):
                    self._moved(channel, payload)
                else:
                    held[channel] = payload
                    self.stalls[channel] += 1
            for channel in ANSWERS:
                if self.high(f"{channel}valid") and self.high(f"{channel}ready"):
                    self._moved(channel, {})
            if self.high("irq"):
                assert not self.open_reads and not self.open_writes, "done with bursts open"

    def _moved(self, channel: str, payload: dict[str, int]) -> None:
        self.transfers[channel] += 1
        if "len" in payload:
            size = payload["len"] + 1 << payload["size"]
            assert payload["addr"] % 4096 + size <= 4096, f"{channel} crosses 4 KiB"
            assert not payload["cache"] & BUFFERABLE, "a bridge could answer before memory has it"
            assert payload["addr"] % (1 << payload["size"]) == 0 and payload["burst"] == 1
        match channel:
            case "m_axi_ar":
                self.open_reads += 1
                self.most_reads = max(self.most_reads, self.open_reads)
            case "m_axi_r":
                self.open_reads -= self.high("m_axi_rlast")
            case "m_axi_aw":
                self.open_writes += 1
                self._lengths.append(payload["len"] + 1)
            case "m_axi_w":
                self._beats += 1
                if payload["last"]:
                    self._bursts.append(self._beats)
                    self._beats = 0
            case "m_axi_b":
                self.open_writes -= 1
                assert self._lengths.popleft() == self._bursts.popleft(), "wlast is misplaced"
