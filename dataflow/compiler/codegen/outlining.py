"""Move a kernel's body into a function of its own.

PoCL optimises and compiles each kernel three times: alone, and inside each of its two launchers. A function that
they call is compiled once, and a call costs nothing beside a long work-item.
"""

import re

_HEADER = re.compile(r"kernel void KERNEL\(([^)]*)\)")
_ID = re.compile(r"get_global_id\((\d)\)")


def outlined(text: str) -> str:
    """For a kernel whose groups are of one work-item."""
    header = _HEADER.search(text)
    assert header is not None
    parameters = header[1].rstrip()
    body = text[header.end() :]
    axes = sorted(set(_ID.findall(body)))
    names = [re.findall(r"\w+", parameter)[-1] for parameter in parameters.split(",")]
    ids = "".join(f", size_t id{axis}" for axis in axes)
    arguments = ", ".join([*names, *(f"get_global_id({axis})" for axis in axes)])
    item = f"WORK_ITEM void KERNEL_item({parameters}{ids}\n)" + _ID.sub(r"id\1", body)
    return f"{text[: header.start()]}{item}\n{header[0]} {{\n    KERNEL_item({arguments});\n}}\n"
