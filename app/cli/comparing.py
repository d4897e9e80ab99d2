"""The compare command."""

import importlib.util
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from clflow.app.cli.arguments import assignments
from clflow.app.cli.terminal import FAILED, console, counted, print_json, say, table
from clflow.dataflow.comparison import compare as comparing
from clflow.dataflow.comparison.backends import OwnBackend
from clflow.dataflow.comparison.compare import FLOAT16_MAX, Comparison, Row
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.loading import load_graph, runnable
from clflow.ops.errors import OpError


def compare(
    file: str,
    words: Sequence[str],
    *,
    against: Sequence[str],
    device: str | None,
    precision: str | None,
    tolerance: float | None,
    isolate: bool,
    allow_code: bool,
    as_json: bool,
) -> None:
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise OpError(f"--tolerance is a relative error of 0 or more, not {tolerance}")
    inputs = assignments(words)
    graph = runnable(load_graph(file, allow_code), allow_code)
    backend = OwnBackend(graph, Settings.chosen(graph, device, precision, allow_code=allow_code))
    if any(word.lower().endswith(".onnx") for word in against):
        if len(against) > 1:
            raise OpError("--against: a model cannot be combined with another change")
        model = load_graph(against[0], allow_code)
        original = OwnBackend(model, Settings.chosen(model, device, "float32"))
        found = comparing.compare_with_original(backend, original, inputs, tolerance, isolate=isolate)
    else:
        oracle = graph.file.suffix.lower() == ".onnx" and importlib.util.find_spec("onnxruntime")
        changes = against or ["onnxruntime" if oracle else "unoptimized"]
        reference = comparing.reference_backend(backend, changes, device, precision)
        found = comparing.compare(backend, reference, inputs, tolerance, isolate=isolate)
    if as_json:
        print_json(_facts(found))
    else:
        _show(found)
    if found.past([*found.nodes, *found.outputs]):
        raise SystemExit(FAILED)


def _facts(found: Comparison) -> dict[str, Any]:
    def entry(row: Row) -> dict[str, Any]:
        each = row.difference
        place = {"node": row.name, "op": row.op, "port": row.port} if row.op else {"name": row.name}
        given = {"error": each.error, "largest": each.largest} | ({} if row.own is None else {"own_error": row.own})
        sizes = {key: size if math.isfinite(size) else None for key, size in given.items()}
        flags = {"mismatch": each.error > found.tolerance, "nan": each.nan, "reference_nan": each.reference_nan}
        return place | sizes | flags | {"remark": each.remark, "peak": each.peak, "stored_as_float16": row.halved}

    past = found.past([*found.nodes, *found.outputs])
    return {
        "match": not past,
        "way": found.backend,
        "reference": found.reference,
        "tolerance": found.tolerance,
        "first_mismatch": past[0].name if past else None,
        "first_nan": found.first_nan.name if found.first_nan else None,
        "worst": [row.name for row in found.worst],
        "unmatched": found.unmatched,
        "nodes": list(map(entry, found.nodes)),
        "outputs": list(map(entry, found.outputs)),
    }


def _remarks(row: Row, tolerance: float) -> Iterator[str]:
    each = row.difference
    if row.overflows:
        yield "overflows float16"
    elif each.remark:
        yield each.remark
    elif each.error > tolerance and row.own is None:
        yield "past the tolerance"
    if each.nan or each.reference_nan:
        yield "NaN"


def _show(found: Comparison) -> None:
    screen = console()
    ports = Counter(row.name for row in found.nodes)

    has_own = any(row.own is not None for row in found.nodes)

    def label(row: Row) -> str:
        return f"{row.name}.{row.port}" if row.port and ports[row.name] > 1 else row.name

    def figures(row: Row) -> tuple[str, ...]:
        each = row.difference
        cells = [f"{size:.1e}" if size else "0" for size in (each.error, each.largest)]
        if found.involves_float16:
            cells += [f"{each.peak:.1e}", f"{each.peak / FLOAT16_MAX:.1%}" if row.halved else "not halved"]
        if has_own:
            cells.append("" if row.own is None else f"{row.own:.1e}" if row.own else "0")
        return *cells, ", ".join(_remarks(row, found.tolerance))

    numbers: tuple[str, ...] = (
        ("Error", "Largest", "Peak", "Of float16") if found.involves_float16 else ("Error", "Largest")
    )
    numbers = (*numbers, "Own error") if has_own else numbers
    screen.print(table(("Node", "Op", *numbers, ""), ((label(x), x.op, *figures(x)) for x in found.nodes), numbers), "")
    if found.outputs:
        screen.print(
            table(("Output, fused", *numbers, ""), ((x.name, *figures(x)) for x in found.outputs), numbers), ""
        )
    say(f"Compared {counted(len(ports), 'node')} on {found.backend} against {found.reference}.", on=screen)
    if found.unmatched:
        say(f"Not compared: {counted(found.unmatched, 'node')} that only one of them shows.", on=screen)
    if nan := found.first_nan:
        sides = [
            backend
            for backend, has in ((found.backend, nan.difference.nan), (found.reference, nan.difference.reference_nan))
            if has
        ]
        say(f"First NaN: {label(nan)}, {'both ways' if len(sides) > 1 else f'only on {sides[0]}'}.", "yellow", screen)
    if overflow := next((row for row in found.nodes if row.overflows), None):
        size = f"{overflow.difference.peak:.1e}, where float16 ends at {FLOAT16_MAX:,.0f}"
        advice = 'give it, and the nodes that carry it on, "precision: float32"'
        say(f"First overflow: {label(overflow)} reaches {size}; {advice}.", "yellow", screen)
    for rows, what in ((found.nodes, "node"), (found.outputs, "output")):
        if past := found.past(rows):
            first = past[0]
            size = past[0].difference.remark or f"error {past[0].difference.error:.1e}"
            say(f"First {what} past the tolerance of {found.tolerance:g}: {label(first)} ({size}).", "bold red", screen)
    if found.worst:
        say("These add the most error of their own:", "bold", screen)
        for row in found.worst:
            say(f"  {row.own:.1e}  {label(row)} ({row.op})", on=screen)
    if not found.past([*found.nodes, *found.outputs]):
        say(f"All within the tolerance of {found.tolerance:g}.", "bold", screen)
