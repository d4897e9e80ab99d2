"""Load a workflow or a model, compile it, and run it."""

from clflow.dataflow.api import Workflow
from clflow.dataflow.errors import RunError, WorkflowError
from clflow.dataflow.executable import Executable

__all__ = ["Executable", "RunError", "Workflow", "WorkflowError"]
