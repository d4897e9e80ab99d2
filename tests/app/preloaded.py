"""What a forked command need not import. Nothing here may open a device, since a driver's threads survive no fork."""

from clflow.app.cli import building, checking, main, running  # noqa: F401
from clflow.app.editor.engine import child  # noqa: F401
from clflow.dataflow.compiler.tracing import trace  # noqa: F401
from clflow.dataflow.onnx import importer  # noqa: F401
from clflow.dataflow.workflow import reader  # noqa: F401
from clflow.devices import functions
from clflow.ops.declare.registry import op_names

op_names()
functions._LEAST_SHARE = 10**6  # as in conftest.py
