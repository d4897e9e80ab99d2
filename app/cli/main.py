"""The commands and their flags. Each imports its work only when called, so --help loads neither onnx nor OpenCL."""

from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand, TyperGroup

from clflow.app.cli.terminal import print_json, reporting

Function = TypeVar("Function", bound=Callable[..., Any])


def _examples(incomplete: str) -> list[str]:
    """With none, the shell completes a file's name."""
    if any(each.name.startswith(incomplete) for each in Path().iterdir()):
        return []
    return sorted(each.name[:-5] for each in files("clflow.workflows").iterdir() if each.name.endswith(".yaml"))


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"clflow {version('clflow')}")
        raise typer.Exit


Version = Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")]
File = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="A workflow, an .onnx model, a bundle or an example.",
        autocompletion=_examples,
    ),
]
Values = Annotated[
    list[str] | None,
    typer.Argument(metavar="NAME=VALUE", help="Inputs. A tensor is a tensor file or a YAML literal."),
]
Device = Annotated[
    str | None,
    typer.Option(metavar="D", help="auto, cpu, gpu, gpu:1 or part of a name. Overrides every choice in the file."),
]
Precision = Annotated[str | None, typer.Option(metavar="P", help="float32, or float16 to store float32 data as half.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result on stdout as JSON.")]
AllowCode = Annotated[
    bool, typer.Option("--allow-code", help="Run the kernels and plugins that the file names, and a bundle's binaries.")
]
Debug = Annotated[bool, typer.Option("--debug", help="Show a traceback with an error.")]


class _PlainTypes:
    """Help shows no Python type, such as <bool>, beside a flag or an argument."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for parameter in ctx.command.get_params(ctx):
            if parameter.param_type_name == "argument" or parameter.is_flag:
                parameter.display_type_rich = lambda ctx: None
        super().format_help(ctx, formatter)  # type: ignore[misc]


class _Command(_PlainTypes, TyperCommand):
    pass


class _Group(_PlainTypes, TyperGroup):
    pass


class _Commands(typer.Typer):
    def command(self, *arguments: Any, **options: Any) -> Callable[[Function], Function]:
        return super().command(*arguments, cls=_Command, **options)


def _commands(description: str | None = None) -> typer.Typer:
    return _Commands(
        cls=_Group,
        help=description,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


clflow = _commands("Run graphs of ONNX models and image ops on any OpenCL device.")
run_workflow = _commands()


@clflow.callback()
def _common(version: Version = False) -> None:
    pass


@run_workflow.command(no_args_is_help=True)
@clflow.command()
def run(
    file: File,
    values: Values = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for results.")] = Path("out"),
    save: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Also write an output, node.port or node/inner as .npy.")
    ] = None,
    device: Device = None,
    precision: Precision = None,
    mode: Annotated[str | None, typer.Option(metavar="M", help="sequential, task or pipeline.")] = None,
    profile: Annotated[
        Path | None, typer.Option(metavar="TRACE.json", help="Print each node's time, and write a trace for Perfetto.")
    ] = None,
    as_json: Json = False,
    resume: Annotated[bool, typer.Option("--resume", help="Skip the items whose results are up to date.")] = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="After a folder's files, do each new one, until Ctrl-C.")
    ] = False,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Stop at the first item that fails.")] = False,
    allow_code: AllowCode = False,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Spread the items over a Dask cluster; local starts one on this machine."),
    ] = None,
    debug: Debug = False,
    version: Version = False,
) -> None:
    """Run a workflow or a model, and write its results."""
    with reporting(debug):
        from clflow.app.cli import running

        running.run(
            file,
            values or [],
            out=out,
            save=save or [],
            device=device,
            precision=precision,
            mode=mode,
            profile=profile,
            as_json=as_json,
            resume=resume,
            watch=watch,
            fail_fast=fail_fast,
            allow_code=allow_code,
            cluster=cluster,
            debug=debug,
        )


@clflow.command()
def edit(
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="A workflow, a model, a bundle or an example.")
    ] = None,
    debug: Debug = False,
) -> None:
    """Open the editor."""
    with reporting(debug):
        from clflow.app.cli import editing

        editing.edit(file)


@clflow.command()
def check(
    file: File,
    values: Values = None,
    device: Device = None,
    precision: Precision = None,
    allow_code: AllowCode = False,
    inner: Annotated[bool, typer.Option("--inner", help="Also list the nodes inside the workflow's models.")] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Print the graph as traced, and after each rule that changes it.")
    ] = False,
    without: Annotated[
        list[str] | None, typer.Option("--without", metavar="RULE", help="Switch a rule off. Can be repeated.")
    ] = None,
    debug: Debug = False,
) -> None:
    """Find a workflow's errors and show each node's shapes, without running it."""
    with reporting(debug):
        from clflow.app.cli import checking

        checking.check(
            file,
            values or [],
            device=device,
            precision=precision,
            allow_code=allow_code,
            inner=inner,
            explain=explain,
            without=without or [],
        )


@clflow.command("import", no_args_is_help=True)
def import_(
    model: Annotated[str, typer.Argument(metavar="MODEL.onnx", help="The model to read.")],
    out: Annotated[Path, typer.Argument(metavar="OUT.yaml", help="The workflow to write.")],
    force: Annotated[bool, typer.Option("--force", help="Replace the workflow and its weights if they exist.")] = False,
    debug: Debug = False,
) -> None:
    """Turn a model into a workflow to edit, with its weights in a file beside it."""
    with reporting(debug):
        from clflow.app.cli import importing

        importing.import_(model, out, force)


@clflow.command(no_args_is_help=True)
def build(
    file: File,
    out: Annotated[Path, typer.Argument(metavar="OUT.clflow", help="The bundle to write.")],
    values: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME=VALUE", help="The bundle's defaults. A source is only a sample to compile with."),
    ] = None,
    device: Annotated[
        list[str] | None,
        typer.Option(
            metavar="D", help="A device to compile for. Can be repeated. Default: those that a run would use."
        ),
    ] = None,
    precision: Annotated[str | None, typer.Option(metavar="P", help="The bundle's own: float32 or float16.")] = None,
    allow_code: AllowCode = False,
    debug: Debug = False,
) -> None:
    """Pack a workflow, all that it reads and its compiled kernels into one file."""
    with reporting(debug):
        from clflow.app.cli import building

        building.build(file, out, values or [], device or [], precision, allow_code)


@clflow.command(no_args_is_help=True)
def export(
    file: File,
    out: Annotated[Path, typer.Argument(metavar="OUT.onnx", help="The model to write.")],
    values: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME=VALUE", help="Settings for the model. A source or a tensor is only a sample."),
    ] = None,
    ends: Annotated[
        list[str] | None,
        typer.Option("--to", metavar="NAME", help="Export up to this output, node or node.port. Can be repeated."),
    ] = None,
    starts: Annotated[
        list[str] | None,
        typer.Option("--from", metavar="NODE", help="Make this node's outputs the model's inputs. Can be repeated."),
    ] = None,
    allow_code: AllowCode = False,
    debug: Debug = False,
) -> None:
    """Write a workflow as one standard ONNX model."""
    with reporting(debug):
        from clflow.app.cli import exporting

        exporting.export_(file, out, values or [], starts or [], ends or [], allow_code)


@clflow.command(no_args_is_help=True)
def compare(
    file: File,
    values: Values = None,
    against: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WAY",
            help="The reference: onnxruntime, unoptimized, a precision or a device; repeat it to change several. "
            "Or the .onnx file that this model was quantised from. "
            "Default: onnxruntime for a model, where it is installed; else unoptimized.",
        ),
    ] = None,
    device: Device = None,
    precision: Precision = None,
    tolerance: Annotated[
        float | None,
        typer.Option(metavar="E", help="The relative L2 error allowed. Default: 0.001; with float16, 0.01."),
    ] = None,
    isolate: Annotated[
        bool, typer.Option("--isolate", help="Give each node the reference's values, so that errors do not add up.")
    ] = False,
    allow_code: AllowCode = False,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Run the same inputs two ways, and show each node's error."""
    with reporting(debug):
        from clflow.app.cli import comparing

        comparing.compare(
            file,
            values or [],
            against=against or [],
            device=device,
            precision=precision,
            tolerance=tolerance,
            isolate=isolate,
            allow_code=allow_code,
            as_json=as_json,
        )


@clflow.command(no_args_is_help=True)
def tune(
    file: File,
    values: Values = None,
    device: Device = None,
    precision: Precision = None,
    allow_code: AllowCode = False,
    debug: Debug = False,
) -> None:
    """Try the kernels' tile sizes on a workflow, and remember the fastest for the device."""
    with reporting(debug):
        from clflow.app.cli import tuning

        tuning.tune(file, values or [], device, precision, allow_code)


@clflow.command()
def devices(as_json: Json = False, debug: Debug = False) -> None:
    """List the OpenCL devices, and what each can do."""
    with reporting(debug):
        from clflow.app.cli import listings

        listings.show_devices(as_json)


@clflow.command()
def ops(name: Annotated[str | None, typer.Argument(help="An op, to see its ports.")] = None) -> None:
    """List the ops, or describe one."""
    with reporting(debug=False):
        from clflow.app.cli import listings

        if name:
            listings.show_op(name)
        else:
            listings.show_ops()


@clflow.command()
def examples() -> None:
    """List the bundled examples."""
    with reporting(debug=False):
        from clflow.app.cli import listings

        listings.show_examples()


@clflow.command()
def schema() -> None:
    """Print a JSON Schema of workflow files, which gives YAML editors completion."""
    with reporting(debug=False):
        from clflow.dataflow.workflow.json_schema import json_schema

        print_json(json_schema())
