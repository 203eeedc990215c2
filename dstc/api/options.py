"""Every option, declared once. A command's flags and its function's help both come from here.

The command line reads this to build its help, so nothing here imports a heavy library.
"""

from argparse import ArgumentTypeError
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, replace
from inspect import Parameter, cleandoc, signature
from typing import Any, TypeAlias, TypeVar

from dstc.nests import FORMS
from dstc.running.options import SIMULATED, BackendName, RunOptions
from dstc_model.config import Config, Top
from dstc_model.config.design import MEMORY_LATENCY, PRESETS
from dstc_model.config.engines import ENGINES
from dstc_model.config.operand_types import DTYPES


@dataclass(frozen=True)
class Option:
    """One with neither `metavar` nor `choices` is a switch; if on by default, it is `--no-NAME`."""

    meaning: str
    metavar: str | None = None
    parse: Callable[[str], Any] = str
    _: KW_ONLY
    default: Any = None
    """What leaving it out comes to."""
    choices: Iterable[str] | None = None
    flags: tuple[str, ...] | None = None
    """If not `--NAME`. A bare name is a positional argument; with none, it is for Python alone."""
    count: str | None = None
    """As argparse's `nargs`."""
    repeats: bool = False
    required: bool = False
    group: str | None = None

    def __str__(self) -> str:
        shown = self.default is not None and not isinstance(self.default, bool)
        return self.meaning + (f" (default: {self.default})" if shown else "")


Options: TypeAlias = dict[str, Option]
_Function = TypeVar("_Function", bound=Callable[..., Any])


def documented(options: Options) -> Callable[[_Function], _Function]:
    """Spell out a function's `**keywords` in its signature, and all its options in its help."""

    def document(function: _Function) -> _Function:
        written = signature(function)
        named = {n: p for n, p in written.parameters.items() if p.kind is not p.VAR_KEYWORD}
        for name in (name for name in options if name not in named):
            kind = Any if options[name].repeats else RunOptions.__annotations__[name]
            unset = False if kind is bool else None
            named[name] = Parameter(name, Parameter.KEYWORD_ONLY, default=unset, annotation=kind)
        lines = [cleandoc(function.__doc__ or ""), "", "Arguments:"]
        for name in named:
            choices = ", ".join(options[name].choices or ())
            lines.append(f"    {name}: {options[name]}{choices and f'; one of {choices}'}")
        function.__doc__ = "\n".join(lines)
        vars(function)["__signature__"] = written.replace(parameters=list(named.values()))
        return function

    return document


def _numbers(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in text.split(","))
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not whole numbers with commas") from None


def _group(title: str, **options: Option) -> Options:
    return {name: replace(option, group=title) for name, option in options.items()}


def _several(options: Options, *names: str) -> Options:
    return options | {name: replace(options[name], count="+", repeats=True) for name in names}


def _output(meaning: str, metavar: str, required: bool = False) -> Option:
    return Option(meaning, metavar, flags=("-o", "--output"), required=required)


_USUAL = Config.of()
HARDWARE = _group(
    "hardware",
    preset=Option(
        "paper is condensed at 8x16; fpga fits an ECP5, and tiny a microcontroller, both in uint8",
        choices=PRESETS,
    ),
    engine=Option("the core's dataflow", choices=ENGINES, default=_USUAL.engine),
    dtype=Option("operand type", choices=DTYPES, default=_USUAL.dtype),
    array=Option("rows and columns of multipliers", "RxC", default=_USUAL.array),
    tile=Option("side of the output tile", "N", int, default=f"{_USUAL.tile}; baselines: 16"),
    window=Option("steps in flight", "N", int, default=_USUAL.window),
    pack=Option("the most steps that enter in a cycle", "1|2|4", int, default=_USUAL.pack),
    banks=Option(
        "banks of sums in the condensed engine", "N", int, default="twice the array's longer side"
    ),
    top=Option("the bare core, or the accelerator around it", choices=Top, default=_USUAL.top),
    bus=Option("bits of the accelerator's memory port", "BITS", int, default=_USUAL.bus),
    scratchpad=Option("KiB of the accelerator's buffers", "KIB", int, default=_USUAL.scratchpad),
)
_PRUNE = Option(
    "zero the smallest of B or W: 2:4, a sparsity such as 0.8, balanced:0.8[:SPAN], or a .json "
    "file with one of those for each layer",
    "PRUNING",
)
_PATTERN = Option("keep the places of the arrays' non-zeros, and make up their values")
_FOLD = Option("fold narrow and grouped work so that it reaches every lane", default=True)
_LATENCY = Option("latency of the accelerator's memory", "CYCLES", int, default=MEMORY_LATENCY)
_ENERGY_TABLE = Option("picojoules for each event, in JSON", "FILE", default="from sky130's gates")
_PROGRESS = Option("show progress on standard error", flags=())
_BACKEND = Option(
    "the simulated Verilog, the cycle model, or the golden model alone",
    choices=BackendName,
    default=BackendName.RTL,
)
SCHEDULING = _group(
    "scheduling",
    schedule=Option("of a layer's loops i, j, k or g, i, j, r, s, c, as in 'S0: j, i, k'", "TIME"),
    schedule_file=Option("a schedule saved by `dstc tune -o`", "FILE"),
    tune=Option("find the fastest legal schedule first, and run that"),
)
"""These exclude each other."""
_RUNNING = _group(
    "running",
    backend=_BACKEND,
    latency=_LATENCY,
    prune=_PRUNE,
    fold=_FOLD,
    energy_table=_ENERGY_TABLE,
    wave=Option("write a waveform (.fst or .vcd), or switching activity (.saif)", "FILE"),
    emit=Option("save the accelerator's program, memory and expected output in a folder", "DIR"),
    trace=Option("list what the accelerator's program does (in Python, to this open file)"),
    progress=_PROGRESS,
)
_ANY_RUN = HARDWARE | _RUNNING | SCHEDULING
_C = Option("the sums that a product starts from", "C", default="+0")
_GEOMETRY = {
    "bias": Option("a value for each filter", "FILE"),
    "stride": Option("for both axes, or down and across", "S[,S]", _numbers),
    "padding": Option("as the stride, or top, left, bottom and right", "P[,P]", _numbers),
    "dilation": Option("the taps' spacing, given as the stride", "D[,D]", _numbers),
    "groups": Option("groups of channels, as in PyTorch", "G", int),
}
_FILES = {
    "input": Option(
        "a model's input, in any file of arrays; one for each", "[NAME=]X", repeats=True
    ),
    "density": Option("densities of random activations and weights", "A,B", default="1,1"),
    "report": Option("write one self-contained page", "OUT.html"),
    "csv": Option("write a row for each layer", "OUT.csv"),
}
_DATA_SET = _group(
    "data set",
    samples=Option(
        "many inputs of a model, counted by the first axis; one array for each input",
        "[NAME=]FILE",
        repeats=True,
    ),
    labels=Option("each sample's class, for the accuracy", "FILE"),
    simulate=Option("samples that also run on the back end", "N", int, default=SIMULATED),
)
_LATCHES = Option("as --clock-gating, with banks, windows and queues of latches")
_CELLS = _group(
    "area",
    liberty=Option(
        "a cell library, .lib or .lib.gz, for the area and the clock; repeat for one in parts",
        "FILE",
        repeats=True,
    ),
    clock_gating=Option("turn enables into clock gates"),
    latches=_LATCHES,
    ram_area=Option(
        "the area of a bit of RAM", "UM2_PER_BIT", float, default="0.87 of a flip-flop"
    ),
)
_STUDY = {
    "workloads": Option(
        "a layer (.npz) or folder of them, model (.onnx, .tflite), topology (.csv), matrices A B, "
        "or MxNxK",
        "WORKLOAD",
        flags=("workloads",),
        count="+",
    ),
    **_FILES,
    **_DATA_SET,
    "pattern": _PATTERN,
    **HARDWARE,
    **_group(
        "running",
        backend=replace(_BACKEND, meaning="the simulated Verilog or the cycle model, not golden"),
        latency=_LATENCY,
        prune=_PRUNE,
        energy_table=_ENERGY_TABLE,
        progress=_PROGRESS,
    ),
    **_group("area", area=Option("synthesise the designs", default=True), **_CELLS),
}

GEMM = {
    "a": Option(
        "M x K: .npy, SciPy's .npz, .mtx (.gz, .bz2), .smtx or .safetensors:NAME", "A", flags=("a",)
    ),
    "b": Option("K x N, likewise", "B", flags=("b",)),
    "c": _C,
    "output": _output("write D as .npy, .npz or .mtx", "D"),
    "pattern": _PATTERN,
    **_ANY_RUN,
}
CONV = {
    "x": Option("the input, NCHW", "X", flags=("x",)),
    "w": Option("the filters, OIHW", "W", flags=("w",)),
    **_GEOMETRY,
    "output": _output("write the result as .npy", "Y"),
    "pattern": _PATTERN,
    **_ANY_RUN,
}
RUN = {
    "file": Option(
        "a layer (.npz) or folder of them, model (.onnx, .tflite), compiled folder or "
        "SCALE-Sim topology",
        "FILE",
        flags=("file",),
    ),
    "output": _output("write the result, or a model's first", "OUT"),
    **_FILES,
    **_DATA_SET,
    **_ANY_RUN,
}
COMPILE = {
    "model": Option("an ONNX or TFLite model, float or quantised", "MODEL", flags=("model",)),
    "output": _output("the folder to write into", "DIR", required=True),
    "input": replace(_FILES["input"], meaning="a typical input, for shapes and for calibration"),
    "samples": replace(
        _DATA_SET["samples"],
        meaning="many inputs to calibrate on, counted by the first axis",
        group=None,
    ),
    "progress": _PROGRESS,
    "prune": _PRUNE,
    "tune_weights": Option("reorder filters to even out the lanes' loads"),
    **HARDWARE,
    "dtype": replace(HARDWARE["dtype"], default="fp16, or uint8 for a quantised model"),
    "top": replace(HARDWARE["top"], default=Top.ACCELERATOR),
}
PRUNE = {
    "model": COMPILE["model"],
    "output": _output("write the pruned model", "OUT.onnx"),
    "prune": replace(_PRUNE, required=True),
    "budget": Option(
        "the share of accuracy to spend, such as 0.01: each layer is pruned as far as that "
        "allows, and at most as --prune says",
        "SHARE",
        float,
    ),
    "save_layers": Option("write each layer's pruning, for a later --prune", "OUT.json"),
    "input": COMPILE["input"],
    **_DATA_SET,
    "progress": _PROGRESS,
    **HARDWARE,
}
PRUNE_MODULE = {
    "model": Option("the module, not scripted"),
    "prune": Option("as `--prune`, or a dict of those by module, named as by `named_modules`"),
    **HARDWARE,
}
TUNE = {
    "a": Option("a layer file (.npz), or the first operand", "LAYER|A|X", flags=("a",)),
    "b": Option("the second; with four axes, they are convolved", "B|W", flags=("b",), count="?"),
    "c": _C,
    **_GEOMETRY,
    "prune": replace(
        _PRUNE, meaning="zero the smallest of B or W: 2:4, 0.8 or balanced:0.8[:SPAN]"
    ),
    "pattern": _PATTERN,
    "fold": _FOLD,
    "latency": _LATENCY,
    "weights_only": Option("reorder only the filters, from the weights (B or W) alone"),
    "output": _output("save the best schedule, for a later run", "FILE.json"),
    "progress": _PROGRESS,
    **HARDWARE,
}
LEGAL = {
    "nest": Option("loops in plain Python, which are never executed", "NEST.py", flags=("nest",)),
    "schedule": Option(
        "a statement's time, as in 'S0: j, i'; give one for each", "TIME", repeats=True
    ),
    "apply": Option(f"a transformation; repeat to compose: {FORMS}", "STEP", repeats=True),
    "reorder_sums": Option("let a reduction's updates change their order"),
    "plot": Option("draw a nest of one or two loops (.png, .svg or .pdf)", "FILE"),
}
COMPARE = _several(_STUDY | {"engine": replace(HARDWARE["engine"], default="all")}, "engine")
SWEEP = {
    **_several(_STUDY, *HARDWARE, "density", "prune", "latency"),
    "plot": Option(
        "draw speed against area, or with --labels accuracy against cycles: .png, .svg or .pdf",
        "FILE",
    ),
    "jobs": Option("worker processes", "N", int, default="one a core"),
    "scheduler": Option("a Dask scheduler to use instead", "ADDRESS"),
}
AREA = {
    **_CELLS,
    "opensta": Option("check the clock with OpenSTA", default=True, group="area"),
    "netlist": Option("save the gates, with constraints and scripts", "DIR", group="area"),
    "target": Option("count an FPGA's resources", choices=("xilinx", "ecp5"), group="FPGA"),
    "place_and_route": Option("find the clock on an ECP5", group="FPGA"),
    "time_limit": Option(
        "time allowed for placing and routing", "MINUTES", float, default=60, group="FPGA"
    ),
    "progress": _PROGRESS,
    **HARDWARE,
}
VERILOG = {
    "output": _output("the folder to write into", "DIR", required=True),
    "name": Option("the prefix of every module and file", "PREFIX", default="dstc"),
    "asic": Option("no initial values, and the scratchpads behind one replaceable RAM module"),
    "clock_gating": Option("as --asic, with clock gates behind one replaceable module"),
    "latches": _LATCHES,
    **HARDWARE,
}
VERIFY = {
    "simulator": Option(
        "the simulator for the benches", choices=("verilator", "icarus"), default="verilator"
    ),
    "seed": Option("seed of the random stimulus", "N", int, default=1),
    "jobs": Option("random jobs in a test", "N", int, default=4),
    **HARDWARE,
}
TOOLS = {"install": Option("get any missing ones from conda-forge", flags=("install",), count="?")}
