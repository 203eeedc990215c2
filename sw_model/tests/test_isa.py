"""The instruction set, the golden executor and the compiler, without any RTL."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dstc_model.compiler import Layer, blocked_mapping, compile_chain, compile_workload
from dstc_model.compiler.residency import loaded
from dstc_model.compiler.work import Slab
from dstc_model.config import Config
from dstc_model.config.operand_types import FP16, INT8
from dstc_model.errors import InputError
from dstc_model.isa import activation
from dstc_model.isa.assembly import assemble, disassemble
from dstc_model.isa.executor import Undefined, effects, execute
from dstc_model.isa.instructions import FIELDS, KINDS, LoadAll, Pad, decode, encode
from dstc_model.isa.manual import refreshed
from dstc_model.isa.memory import Size, capacity, pack_slab
from dstc_model.isa.registers import COUNTER_OFFSETS, REGISTERS, Launch
from dstc_model.isa.trace import trace
from dstc_model.schedule.plan import Arrangement, Plan
from dstc_model.workloads import Conv, Gemm

DOCS = Path(__file__).parents[2] / "docs"
SMALL = Config.of(top="accelerator", array="2x2", tile=8, scratchpad=2)


def integers(*shape, density=0.5):
    random = np.random.default_rng(shape)
    return (random.integers(1, 4, shape) * (random.random(shape) < density)).astype(np.float16)


def compiled(workload, mapping=None, config=SMALL):
    return compile_workload(workload, Plan(workload, config, mapping))


def result(job):
    memory = job.image.copy()
    execute(job.config, memory, job.launch)
    return job.output(memory)


@given(st.data(), st.sampled_from(list(KINDS.values())))
def test_an_instruction_survives_encoding_and_text(data, kind):
    instruction = kind(*(data.draw(st.integers(0, 2**f.width - 1)) for f in FIELDS[kind]))
    code = encode(instruction)
    assert decode(code) == instruction and assemble(disassemble(code)) == code


@given(st.binary(min_size=16, max_size=16))
def test_any_bytes_survive_text(code):
    assert assemble(disassemble(code)) == code


def test_version_1_does_not_move():
    text = """
        TARGET tile=32 operand_bits=16
        load pad=2, slot=5, address=0x1240, row=3, line=4  # any letter case, and commas
        LOADC address=0x80
        SPWMMA pad=1 a=2 b=3 skip=4 transpose=1
        SPCONV a0=1 a1=2 b=3 skip=4 transpose=1 shift=33 mask=0xFF00
        STORE relu=1 encode=1 shift=3 address=0x40
        WAIT loads=2 stores=1
    """
    assert np.frombuffer(assemble(text), "<u4").reshape(-1, 4).tolist() == [
        [0x10200101, 0, 0, 0],
        [0x1602, 0x1240, 0x40003, 0],
        [0x03, 0x80, 0, 0],
        [0x22030504, 0, 0, 0],
        [0xC10105, 0x10C4, 0xFF00, 0],
        [0x0F06, 0x40, 0, 0],
        [0x1FF0207, 0, 0, 0],
    ]
    slab = pack_slab(SMALL, np.array([1, 16]), np.array([5, 128], np.uint64), np.uint16([7, 8, 9]))
    sections = [slab[at : at + 64].rstrip(b"\0").hex() for at in range(0, len(slab), 64)]
    assert sections == ["050000000000000003", "000500000000000080", "0700080009"]
    assert (REGISTERS["control"].offset, COUNTER_OFFSETS["fetch_cycles"]) == (0x20, 0xD0)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("JUMP", "none of"),
        ("LOAD pad=4", "2 bits"),
        ("LOAD pad=-1", "2 bits"),
        ("LOAD pad=1 pad=2", "remaining field"),
        ("LOAD 1", "remaining field"),
        ("LOAD pad=x", "'x'"),
        (".bytes 00", "16 bytes"),
    ],
)
def test_bad_assembly_names_its_line(line, cause):
    with pytest.raises(InputError, match=f"a.s, line 2: .*{cause}"):
        assemble(f"WAIT\n{line}", "a.s")


def test_scaling_clipping_and_the_larger():
    sums, half = np.int32([1, 3, -1, -3, 2**31 - 1, -(2**31)]), np.array(1 << 23)
    halved = activation.scaled(sums, half, np.array(24), np.array(511))  # which is -1
    assert halved.tolist() == [-1, 1, -1, -3, 2**30 - 1, -(2**30) - 1]
    assert not activation.scaled(sums, 2 * half - 1, np.array(63), np.array(0)).any()
    floats, six = np.float32([-0.0, -1, 7, -np.nan, np.inf]), 0x40C00000
    clipped = activation.clip(floats, FP16, 0, six).view(np.uint32)
    assert clipped.tolist() == [0, 0, six, 0xFFC00000, six]
    larger = activation.larger(floats, np.float32([0, -2, np.nan, -9, 1]))
    assert larger.tobytes() == np.float32([0, -1, np.nan, -9, np.inf]).tobytes()


def test_a_row_that_was_never_set_has_no_defined_result():
    rows = "".join(f"ROW row={n}\n" for n in range(1, SMALL.tile))
    code = assemble(f"{rows}STORECLIP by_rows=1 address=512")
    memory = np.frombuffer(code.ljust(1024, b"\0"), np.uint8).copy()
    with pytest.raises(Undefined, match="no ROW"):
        execute(SMALL, memory, Launch(0, SMALL.tile, 512, 1024))


def test_rounding_and_relu():
    sums = np.float32([2049, 2051, 65519, 65520, 2.0**-25, 1.5 * 2.0**-24, -np.nan])
    halves = activation.narrow(sums, FP16).view(np.uint16)
    assert halves.tolist() == [0x6800, 0x6802, 0x7BFF, 0x7C00, 0, 2, 0x7E00]
    assert activation.narrow(np.int32([2, 6, -6, 511, -600]), INT8, 2).tolist() == [
        0,
        2,
        -2,
        127,
        -128,
    ]
    bits = np.uint32([0x80000000, 0xFF800000, 0xFFC00001, 1])
    assert activation.relu(bits.view(np.float32)).view(np.uint32).tolist() == [0, 0, 0xFFC00001, 1]


@pytest.mark.parametrize(
    "mapping",
    [
        Arrangement(),
        Arrangement("columns", (2, 2), swap=True),
        Arrangement(rows=np.arange(20)[::-1], columns=np.insert(np.arange(19), 3, [-1] * 9)),
    ],
)
def test_a_product_under_any_mapping(mapping):
    a, b, c = integers(20, 150), integers(150, 19), integers(20, 19).astype(np.float32)
    assert np.array_equal(result(compiled(Gemm(a, b, c), mapping)), a.astype(np.float32) @ b + c)


def test_a_convolution_with_its_filters_placed():
    x, w, bias = integers(2, 3, 4, 5), integers(11, 3, 1, 1), np.arange(11, dtype=np.float32)
    y = result(
        compiled(Conv(x, w, bias), Arrangement(columns=np.insert(np.arange(11)[::-1], 2, -1)))
    )
    assert np.array_equal(y, np.einsum("nchw,oc->nohw", x, w[..., 0, 0]) + bias[:, None, None])


def test_a_chain_stores_no_tile_for_each_channel_of_a_depthwise_layer():
    x, w, taps = integers(1, 3, 2, 4), integers(12, 3, 1, 1), integers(12, 1, 1, 1, density=1)
    job = compile_chain(x, [Layer(w), Layer(taps, groups=12)], SMALL)
    assert np.array_equal(result(job), np.einsum("nchw,oc->nohw", x, (w * taps)[..., 0, 0]))
    assert disassemble(job.program.code).count("\nSTORE") == 2 + 2


def test_a_feature_map_is_stored_once():
    x, w = integers(1, 64, 16, 16, density=1), integers(1, 64, 3, 3)
    for stride in 1, 2:
        job = compiled(
            Conv(x, w, None, (stride, stride), (1, 1, 1, 1)), config=Config.of(top="accelerator")
        )
        assert job.launch.program - job.launch.output_end < 1.3 * x.nbytes


def test_the_default_blocking_saves_traffic():
    gemm = Gemm(integers(16, 16), integers(16, 320))
    jobs = (compiled(gemm, mapping) for mapping in (None, blocked_mapping(gemm, SMALL)))
    plain, blocked = (
        sum(
            effect.lines
            for effect in effects(SMALL, job.image.copy(), job.launch)
            if not effect.tile
        )
        for job in jobs
    )
    assert blocked < 0.7 * plain


@pytest.mark.parametrize(
    ("wait", "cause"),
    [
        ("loads=[0-9]{1,2} ", "still be loading"),
        ("products=[0-9]{1,2} ", "overwrites"),
        ("WAITSTORES.*", "writing"),
    ],
)
def test_each_kind_of_wait_is_needed(wait, cause):
    layers = [Layer(integers(9, 40, 2, 2)), Layer(integers(3, 9, 1, 1))]
    job = compile_chain(integers(1, 40, 5, 5), layers, SMALL)
    code = assemble(re.sub(wait, "WAIT" * wait.startswith("WAIT"), disassemble(job.program.code)))
    memory = job.image.copy()
    memory[job.launch.program :][: len(code)] = np.frombuffer(code, np.uint8)
    with pytest.raises(Undefined, match=cause):
        execute(SMALL, memory, job.launch)


def test_a_product_may_not_use_what_a_loadif_passed_over():
    x = np.float16([[1, 0, 0, 1]])
    job = compiled(Gemm(x, integers(4, 64, density=1)), Arrangement(fold="rows", parts=8))
    lines = disassemble(job.program.code).splitlines()
    assert [line.split()[0] for line in lines[1:3]] == ["LOAD", "LOADIF"]
    code = assemble("\n".join([lines[0], lines[2], lines[1], *lines[3:]]))
    memory = job.image.copy()
    memory[job.launch.program :][: len(code)] = np.frombuffer(code, np.uint8)
    with pytest.raises(Undefined, match="passed over"):
        execute(SMALL, memory, job.launch)


def test_the_trace_shows_the_papers_example():
    config = Config.of(top="accelerator", preset="paper")
    job = compiled(Gemm(np.ones((20, 1), np.float16), np.ones((1, 11), np.float16)), config=config)
    (step,) = (line for line in trace(config, job.image, job.launch) if "BOHMMA" in line)
    assert step.endswith(
        "(20) x 000007ff (11)  OHMMA issued 0.0 1.0 2.0; skipped 0.1 1.1 2.1 3.0 3.1"
    )


def test_what_the_compiler_refuses():
    x, w = integers(1, 2, 2, 2), integers(2, 2, 1, 1)
    with pytest.raises(InputError, match="pixels"):
        compiled(Conv(x, w), Arrangement(rows=np.arange(4)))
    for layers, cause in (
        ([], "no layers"),
        ([Layer(w.astype(float))], "types"),
        ([Layer(w, shift=32)], "shift"),
    ):
        with pytest.raises(InputError, match=cause):
            compile_chain(x, layers, SMALL)


@pytest.mark.parametrize("name", ["instructions.md", "integration.md"])
def test_the_manual_is_up_to_date(name):
    page = (DOCS / name).read_text()
    assert "<!-- generated" in page and refreshed(page) == page
    for language, snippet in re.findall(r"^```(\w+)\n(.*?)^```", page, re.M | re.S):
        if language == "python":
            exec(snippet, {})
        elif language == "asm":
            assert assemble(snippet)


@pytest.mark.parametrize("kind", ["product", "convolution"])
def test_a_layer_whose_weights_do_not_fit_still_reads_them_once(kind):
    config = Config.of(top="accelerator", array="2x2", tile=8, scratchpad=8)
    x, w = integers(1, 600, 4, 6, density=0.05), integers(8, 600, 1, 1, density=1)
    a, b = x.reshape(600, -1).T, w.reshape(8, -1).T
    workload = Gemm(a, b) if kind == "product" else Conv(x, w)
    job = compiled(workload, blocked_mapping(workload, config), config)
    loads = re.findall(r"LOADALL pad=2 .*address=(\w+)", disassemble(job.program.code))
    assert len(loads) == len(set(loads)) > 4
    product = a.astype(np.float32) @ b.astype(np.float32)
    assert np.array_equal(
        result(job), product if kind == "product" else product.T.reshape(1, 8, 4, 6)
    )


def test_a_load_does_not_replace_the_slab_that_was_used_last():
    room = capacity(SMALL, Pad.B)
    first, second, third = (Slab(LoadAll(), 1, Size(1, room.lines // 2)) for _ in range(3))
    uses = [(Pad.B, slab) for slab in (first, second, first, third, first)]
    assert list(loaded(SMALL, uses)) == [first, second, third]
