"""The whole core against the golden and cycle models."""

from collections.abc import Iterable
from typing import Any

import cocotb
import numpy as np
from cocotb.simtime import get_sim_time
from cocotb.triggers import ClockCycles, RisingEdge, with_timeout

from dstc_model.encoding.batch import Timing
from dstc_model.workloads import Gemm
from dstc_verif.sim import jobs
from dstc_verif.sim.exchanges import Exchange, exchanges
from dstc_verif.sim.payloads import beat_payloads, step_payloads

from . import cover
from .launch import settings
from .port_watcher import PortWatcher
from .streams import PERIOD_NS, StreamSink, StreamSource, reset, start_clock


class Bench:
    def __init__(self, dut: Any, idling: float = 0, pushing_back: float = 0) -> None:
        self.dut = dut
        self.config, self.extras = settings()
        self.random = np.random.default_rng(self.extras["seed"])
        self.steps = StreamSource(dut, "step", self.random, idling)
        self.c = StreamSource(dut, "c", self.random, idling)
        self.d = StreamSink(dut, "d", ("index", "sums", "last"), self.random, pushing_back)
        start_clock(dut)

    async def reset(self) -> None:
        await reset(self.dut)
        for _ in range(self.config.beats + 1):
            await self.d.expect_silence(1)
            assert not (self.dut.idle.value or self.dut.active.value)
            assert not (self.dut.step_ready.value or self.dut.c_ready.value)
        await RisingEdge(self.dut.clk)
        assert self.dut.idle.value

    def batches(self, gemms: Iterable[Gemm], drop_empty: bool = True) -> list[Exchange]:
        return [
            each for job in gemms for each in exchanges(job, self.config, drop_empty=drop_empty)
        ]

    def send(self, work: list[Exchange]) -> list[Any]:
        steps = [step for each in work for step in step_payloads(each.batch, self.config)]
        c = [beat for each in work for beat in beat_payloads(each.batch.c)]
        return [cocotb.start_soon(self.steps.send(steps)), cocotb.start_soon(self.c.send(c))]

    async def run(self, work: list[Exchange]) -> tuple[Timing, Timing]:
        """Check batches sent back to back. Returns the cycles taken, and the model's."""
        expected = [beat for each in work for beat in beat_payloads(each.d)]
        modelled = Timing(*map(sum, zip(*(each.timing for each in work), strict=True)))
        watcher = PortWatcher(self.dut, self.config)
        watching = cocotb.start_soon(watcher.watch())
        start, senders = get_sim_time("ns"), self.send(work)
        limit = 5 * (modelled.cycles + 100) * PERIOD_NS
        got = await with_timeout(self.d.receive(len(expected)), limit, "ns")
        taken = round((get_sim_time("ns") - start) / PERIOD_NS)
        for number, (beat, wanted) in enumerate(zip(got, expected, strict=True)):
            assert beat == wanted, f"beat {number} differs"
        await self.d.expect_silence(4)
        watching.cancel()
        assert all(sender.done() for sender in senders) and not watcher.wrong_idle
        cover.record(watcher.hits)
        return Timing(taken, watcher.active), modelled


@cocotb.test()
async def directed_jobs_in_exact_time(dut: Any) -> None:
    bench = Bench(dut)
    await bench.reset()
    gemms = jobs.directed_gemms(bench.random, bench.config)
    gemms["zero_and_c"] = jobs.scattered_c(bench.random, bench.config, 8 * bench.extras["jobs"])
    for number in range(bench.extras["jobs"] // 2):
        gemms[f"random_{number}"] = jobs.random_gemm(bench.random, bench.config, 12)
        if bench.config.pack > 1:  # only a deep, sparse product fills every entry of a long pack
            config, density = bench.config, bench.random.uniform(0.5, 1.5) / bench.config.pack
            mnk = config.tile, config.tile, 24 * config.pack
            gemms[f"packs_{number}"] = jobs.factors(bench.random, mnk, config.dtype, density)
    for name, job in gemms.items():
        cocotb.log.info(name)
        taken, modelled = await bench.run(bench.batches([job], drop_empty="zero" not in name))
        assert taken == modelled, name


@cocotb.test()
@cocotb.parametrize((("idling", "pushing_back"), [(0.5, 0), (0, 0.6), (0.3, 0.3)]))
async def jobs_back_to_back_under_stalls(dut: Any, idling: float, pushing_back: float) -> None:
    bench = Bench(dut, idling, pushing_back)
    await bench.reset()
    bench.random.random(int(10 * idling + 100 * pushing_back))  # other jobs for each case
    gemms = [jobs.random_gemm(bench.random, bench.config, 12) for _ in range(bench.extras["jobs"])]
    gemms.append(jobs.directed_gemms(bench.random, bench.config)["dense"])
    await bench.run(bench.batches(gemms[::2]) + bench.batches(gemms[1::2], drop_empty=False))


@cocotb.test()
async def reset_in_mid_job_leaves_nothing_behind(dut: Any) -> None:
    bench = Bench(dut)
    await bench.reset()
    directed = jobs.directed_gemms(bench.random, bench.config)
    broken, beats = bench.batches([directed["dense"]]), bench.config.beats
    whole = broken[0].timing.cycles
    # While loading C, early and late among the products, and while draining.
    for moment in beats // 2, beats + 7, whole - beats - 4, whole - beats // 2:
        senders = bench.send(broken)
        dut.d_ready.value = 1
        await ClockCycles(dut.clk, moment)
        assert not dut.idle.value
        phase = "loading" if dut.c_ready.value else "draining" if dut.d_valid.value else "running"
        cover.record({f"reset_{phase}": 1})
        for sender in senders:
            sender.cancel()
        dut.step_valid.value = dut.c_valid.value = 0
        await bench.reset()
        await bench.run(bench.batches([Gemm(directed["dense"].a[:, :1], directed["dense"].b[:1])]))
