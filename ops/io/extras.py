"""Import the optional dependencies."""

import importlib
from typing import Any

from clflow.ops.errors import OpError


def extra(module: str, name: str) -> Any:
    """A module of the optional dependencies called `name`."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) and error.name == package:
            raise OpError(f'this needs {package}; install clflow with its "{name}" extra') from None
        raise OpError(f"{package} is installed, but cannot be loaded: {error}") from error
