from dstc.api.sweep import sweep
from dstc_model.config import HardwareOptions
from dstc_model.errors import DstcError

from .compare import SEVERAL, add_design_options, add_study_options, show, study_options
from .options import Arguments, Commands, add_command


def register(commands: Commands) -> None:
    summary = "cross designs, densities and workloads; run it again to resume"
    example = "dstc sweep 128x128x256 --window 4 8 16 --density 0.5,0.5 0.2,0.2 --plot front.png"
    parser = add_command(commands, "sweep", run_sweep, summary, example)
    add_design_options(parser, several=HardwareOptions.__annotations__)
    add_study_options(parser, **SEVERAL)
    parser.add_argument("--plot", metavar="FILE", help="speed against area: .png, .svg or .pdf")
    group = parser.add_argument_group("workers")
    group.add_argument("--jobs", type=int, metavar="N", help="processes (default: one a core)")
    group.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler to use instead")


def run_sweep(arguments: Arguments) -> int:
    study = sweep(
        *arguments.workloads,
        jobs=arguments.jobs,
        scheduler=arguments.scheduler,
        plot=arguments.plot,
        **study_options(arguments),
    )
    if arguments.json or any(point.run for point in study.points):
        show(study, arguments)
    if not study.failures:
        return 0
    worst = min(study.failures, key=lambda failure: failure.exit_status)  # a mismatch comes first
    others = f" (and {len(study.failures) - 1} more failed)" if study.failures[1:] else ""
    error = DstcError(worst.message + others)
    error.exit_status = worst.exit_status
    raise error
