"""Move a CPU kernel's body into a function of its own, which a launch or a sequence can call.

PoCL optimises and compiles each kernel three times: alone, and inside each of its two launchers. A function that
they call is compiled once, and a call costs nothing beside a long work-item.
"""

import re
from dataclasses import replace
from functools import lru_cache

from clflow.devices.program import KernelSource

_HEADER = re.compile(r"kernel void KERNEL\(([^)]*)\)")
_ID = re.compile(r"get_global_id\((\d)\)")


def outlined(source: KernelSource, *, short: bool = False) -> KernelSource:
    """For a kernel whose work-items share nothing. `short` ones stay inline, so that neighbours can be vectorised."""
    return replace(source, text=_outlined(source.text, short), has_items=True)


@lru_cache(1024)
def _outlined(text: str, short: bool) -> str:
    header = _HEADER.search(text)
    assert header is not None
    parameters = header[1].rstrip()
    body = text[header.end() :]
    axes = sorted(set(_ID.findall(body)))
    ids = "".join(f", size_t id{axis}" for axis in axes)
    item = f"{'INLINE' if short else 'WORK_ITEM'} void KERNEL_item({parameters}{ids}\n)" + _ID.sub(r"id\1", body)

    declared = [re.findall(r"\s*(.*?) ?(\w+)$", parameter.strip())[0] for parameter in parameters.split(",")]
    launched = [name for _, name in declared] + [f"get_global_id({axis})" for axis in axes]
    kernel = f"{header[0]} {{\n    KERNEL_item({', '.join(launched)});\n}}\n"
    taken = [f"{'POINTER' if '*' in kind else 'NUMBER'}({kind}, {place})" for place, (kind, _) in enumerate(declared)]
    taken += ["item"] if axes == ["0"] and short else [f"ID{axis}" for axis in axes]
    return f"{text[: header.start()]}{item}\n{kernel}ITEMS(KERNEL_items, KERNEL_item({', '.join(taken)}))\n"
