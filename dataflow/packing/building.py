"""Build a bundle: lay its files out in a folder, run a sample from there to fill its kits, and write the whole."""

import itertools
import logging
import shutil
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from clflow.dataflow import outlines
from clflow.dataflow.bundles import unpacking
from clflow.dataflow.bundles.archive import COMPILED, FILES, Manifest, checksums, write_bundle
from clflow.dataflow.bundles.unpacking import Bundle
from clflow.dataflow.comparison.compare import with_random
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.jobs.preview import preview, stand_in
from clflow.dataflow.jobs.stages import Stages
from clflow.dataflow.loading import examples, load_graph, read_bundled, read_graph, runnable
from clflow.dataflow.packing.gathering import Gathered, gather
from clflow.dataflow.runtime.engine import Engine
from clflow.dataflow.workflow.graph import Graph
from clflow.devices import Device, kits, list_devices
from clflow.ops.errors import OpError
from clflow.ops.io import paths

_SAMPLE_ITEMS = 3  # a workflow with state has other plans for its first items

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Built:
    """`sizes` are those of the bundle's files, by name, and `devices` those that it has kits for."""

    gathered: Gathered
    sizes: Mapping[str, int]
    devices: Sequence[Device]


def build_bundle(
    name: str, out: Path, given: Mapping[str, str], devices: Sequence[str], precision: str | None, allow_code: bool
) -> Built:
    """No device may be open yet, since the kernels that it has loaded would be missing from its kit."""
    if out.suffix.lower() != paths.BUNDLE_SUFFIX or out.is_dir():
        raise OpError(f'"{out}" is the bundle to write, a file that ends in {paths.BUNDLE_SUFFIX}')
    graph = runnable(load_graph(name, allow_code), allow_code)
    choices: Sequence[str | None] = devices or [None]
    settings = [Settings.chosen(graph, device, precision) for device in choices]
    if precision:
        precision = settings[0].precision
    elif graph.bundle:
        precision = graph.bundle.manifest.precision
    gathered = gather(graph, given, precision, allow_code)
    allow_code = allow_code or graph.file in examples().values()  # and its bodies have each been asked about
    unpacking.FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=unpacking.FOLDER, ignore_cleanup_errors=True) as scratch:
        bundle = _laid_out(gathered, out.absolute(), precision if graph.is_model else None, Path(scratch))
        with kits.filling(bundle.home / COMPILED):
            compiled_for = _fill_kits(read_bundled(bundle, allow_code), gathered.samples, choices, allow_code)
        _log.info("Writing %s", out)
        members = {**bundle.manifest.members, **(checksums(bundle.home, COMPILED) if compiled_for else {})}
        write_bundle(out, replace(bundle.manifest, members=members), bundle.home)
        sizes = {name: (bundle.folder / name).stat().st_size for name in sorted(gathered.files)}
    return Built(gathered, sizes, compiled_for)


def _laid_out(gathered: Gathered, out: Path, precision: str | None, scratch: Path) -> Bundle:
    """As it will be unpacked, so that the sample run can read nothing that the bundle lacks."""
    _log.info("Copying the files")
    draft = scratch / "draft"
    for name, original in gathered.files.items():
        copy = draft / FILES / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        if name in gathered.texts:
            copy.write_bytes(gathered.texts[name].encode())
        else:
            shutil.copyfile(original, copy)
    manifest = Manifest(gathered.workflow, checksums(draft, FILES), gathered.defaults, precision)
    bundle = Bundle(out, manifest, {}, draft.rename(scratch / manifest.digest))
    paths.bundles[bundle.folder] = out
    return bundle


def _fill_kits(
    graph: Graph, samples: Mapping[str, str], choices: Sequence[str | None], allow_code: bool
) -> list[Device]:
    required = {name: declared for name, declared in graph.inputs.items() if not declared.optional}
    lacking = [name for name, declared in required.items() if name not in samples and declared.default is None]
    advice = f"the bundle has no plans or kernels, since they need {' '.join(f'{name}=VALUE' for name in lacking)}"
    engines = [
        Engine(graph, Settings.chosen(graph, choice, allow_code=allow_code), keeps_plans=True) for choice in choices
    ]
    if not all(stand_in(required[name]) for name in lacking):
        preview(engines[0], samples)
        warnings.warn(advice, stacklevel=1)
        return []
    inputs = with_random(replace(graph, inputs=required), samples)
    for engine in engines:
        with closing(engine):
            error = _run_sample(Stages(engine, {}, inputs))
        if error and lacking:
            warnings.warn(f"{advice}. With a stand-in: {error}", stacklevel=1)
            return []
        if error:
            raise error
    used = [device for device in list_devices() if device.is_open]
    for device in used:
        device._finish_kit()
        if graph.is_model:
            outlines.remember(read_graph(graph.file), kits.to_fill(device))
    return used


def _run_sample(stages: Stages) -> Exception | None:
    """Its results are made and dropped. Returns an error if every item fails, since one alone may be at fault."""
    outcomes = []
    with closing(stages.items.batches()) as batches:
        for label in itertools.islice(itertools.chain.from_iterable(batches), _SAMPLE_ITEMS):
            _log.info("Running %s", label.name)
            outcomes.append(stages.encode(stages.compute(stages.read(label))))
    errors = [outcome.misfit or outcome.error for outcome in outcomes]
    return errors[0] if errors and all(errors) else None
