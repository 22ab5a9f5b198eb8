"""What the service needs to know of a function, as JSON. As a program, it prints that for one in a file."""

import inspect
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from seams.functions import modules
from seams.functions.decorators import Declared, WorkflowFunction
from seams.functions.values import signature_of


def description_of(function: Callable[..., Any]) -> dict[str, Any]:
    """Its declared options, and of a workflow also its description and the schema of its inputs."""
    declared = function.declared if isinstance(function, Declared) else {}
    found = {"options": to_jsonable_python(declared, fallback=str, timedelta_mode="float")}
    if isinstance(function, WorkflowFunction):
        summary = (inspect.getdoc(function.function) or "").partition("\n\n")[0][:2000]
        found |= {"description": summary or None, "input_schema": signature_of(function.function, 1).schema()}
    return found


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        described = description_of(modules.load(*modules.place_of(Path(sys.argv[1])), sys.argv[2]))
    print(json.dumps(described))
