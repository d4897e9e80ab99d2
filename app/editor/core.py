"""All that the editor uses of `dataflow`, `ops` and `devices`. No other module of it may import them."""

from clflow.dataflow.bundles.unpacking import unpack_files
from clflow.dataflow.comparison.backends import OwnBackend
from clflow.dataflow.comparison.compare import reference_backend, with_random
from clflow.dataflow.comparison.differences import difference
from clflow.dataflow.comparison.originals import fitted, own_differences, pairs
from clflow.dataflow.compiler.report import NodeReport
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.compiler.steps import Step
from clflow.dataflow.compiler.tracing.environment import UnknownError
from clflow.dataflow.compiler.tracing.trace import attempt
from clflow.dataflow.compiler.tracing.traced import METADATA, Given, Outputs, Slot, free_slot, replaced, tensors_in
from clflow.dataflow.drafts import write_whole
from clflow.dataflow.errors import Problem, Problems, RunError, WorkflowError
from clflow.dataflow.jobs.items import InvariantCache, Items, Label, Read, host_ports, with_streams_given
from clflow.dataflow.jobs.job import Job, Result
from clflow.dataflow.jobs.preview import stand_in
from clflow.dataflow.jobs.stages import State
from clflow.dataflow.loading import Library, examples, load_graph
from clflow.dataflow.runtime.engine import Computed, Engine
from clflow.dataflow.runtime.feeds import Feed, Strings, feeds_of, numbered, on_host
from clflow.dataflow.runtime.profile import mean_seconds
from clflow.dataflow.runtime.resources import Resources, Span
from clflow.dataflow.workflow import yaml_text
from clflow.dataflow.workflow.entries import entries, entry, key_in, reference_in, text_of
from clflow.dataflow.workflow.graph import MODES, MOST_NODES, PRECISIONS, PREVIOUS, Graph, Node, Reference
from clflow.dataflow.workflow.inputs import INPUT_TYPES, locate, resolve_inputs
from clflow.dataflow.workflow.reader import MOST_BYTES, VERSION, read_partly
from clflow.dataflow.workflow.reads import PathRead, paths_read
from clflow.dataflow.workflow.spelling import after_key, shown
from clflow.dataflow.workflow.splicing import EditError, Tree, copied, same
from clflow.dataflow.workflow.wiring import body_outputs, stable_order
from clflow.dataflow.workflow.writer import write_workflow
from clflow.dataflow.workflow.yaml_text import scalar
from clflow.devices import DeviceError, Tensor, list_devices
from clflow.devices.memory import describe_size
from clflow.devices.program import KernelSource
from clflow.ops.declare.notices import TEXT_LOG
from clflow.ops.declare.ports import (
    Body,
    Caption,
    Destination,
    Empty,
    Entries,
    Image,
    Model,
    Occasion,
    Op,
    Port,
    Range,
    Region,
    Table,
    TensorSequence,
)
from clflow.ops.declare.regions import FORMS as REGION_FORMS
from clflow.ops.declare.registry import DEFAULT_OPSET, find_op, is_operator, op_names, plugin_ops
from clflow.ops.errors import Code, OpError, describe
from clflow.ops.image.palettes import palette
from clflow.ops.io import images, records, tensors
from clflow.ops.io.audio_reading import SUFFIXES as RECORDINGS
from clflow.ops.io.hub import SCHEME as HUB
from clflow.ops.io.images import SUFFIXES as PICTURES
from clflow.ops.io.paths import BUNDLE_SUFFIX, is_address, require_file, require_inside_bundle, stamp
from clflow.ops.io.tensors import save_bundle
from clflow.ops.io.video_reading import SUFFIXES as VIDEOS
from clflow.ops.math.expression import names_in as names_in_expression
from clflow.ops.primitives.sizes.assumptions import Assumptions, assuming
from clflow.ops.primitives.sizes.naming import named
from clflow.ops.primitives.sizes.size import value_of
from clflow.ops.primitives.types import DTYPES, TEXT, DType, computing, dtype_name
from clflow.ops.text.decoders import is_supplied

__all__ = [
    "BUNDLE_SUFFIX",
    "DEFAULT_OPSET",
    "DTYPES",
    "HUB",
    "INPUT_TYPES",
    "METADATA",
    "MODES",
    "MOST_BYTES",
    "MOST_NODES",
    "PICTURES",
    "PRECISIONS",
    "PREVIOUS",
    "RECORDINGS",
    "REGION_FORMS",
    "TEXT",
    "TEXT_LOG",
    "VERSION",
    "VIDEOS",
    "Assumptions",
    "Body",
    "Caption",
    "Code",
    "Computed",
    "DType",
    "Destination",
    "DeviceError",
    "EditError",
    "Empty",
    "Engine",
    "Entries",
    "Feed",
    "Given",
    "Graph",
    "Image",
    "InvariantCache",
    "Items",
    "Job",
    "KernelSource",
    "Label",
    "Library",
    "Model",
    "Node",
    "NodeReport",
    "Occasion",
    "Op",
    "OpError",
    "Outputs",
    "OwnBackend",
    "PathRead",
    "Port",
    "Problem",
    "Problems",
    "Range",
    "Read",
    "Reference",
    "Region",
    "Resources",
    "Result",
    "RunError",
    "Settings",
    "Slot",
    "Span",
    "State",
    "Step",
    "Strings",
    "Table",
    "Tensor",
    "TensorSequence",
    "Tree",
    "UnknownError",
    "WorkflowError",
    "after_key",
    "assuming",
    "attempt",
    "body_outputs",
    "computing",
    "copied",
    "describe",
    "describe_size",
    "difference",
    "dtype_name",
    "entries",
    "entry",
    "examples",
    "feeds_of",
    "find_op",
    "fitted",
    "free_slot",
    "host_ports",
    "images",
    "is_address",
    "is_operator",
    "is_supplied",
    "key_in",
    "list_devices",
    "load_graph",
    "locate",
    "mean_seconds",
    "named",
    "names_in_expression",
    "numbered",
    "on_host",
    "op_names",
    "own_differences",
    "pairs",
    "palette",
    "paths_read",
    "plugin_ops",
    "read_partly",
    "records",
    "reference_backend",
    "reference_in",
    "replaced",
    "require_file",
    "require_inside_bundle",
    "resolve_inputs",
    "same",
    "save_bundle",
    "scalar",
    "shown",
    "stable_order",
    "stamp",
    "stand_in",
    "tensors",
    "tensors_in",
    "text_of",
    "unpack_files",
    "value_of",
    "with_random",
    "with_streams_given",
    "write_whole",
    "write_workflow",
    "yaml_text",
]
