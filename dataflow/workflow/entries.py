"""Look into a workflow file's data as it is written: keys in any letter case, and references as text."""

import codecs
from typing import Any

from clflow.dataflow.workflow.graph import Reference


def key_in(mapping: Any, key: str) -> str:
    """As the file spells it."""
    keys = mapping if isinstance(mapping, dict) and key not in mapping else ()
    return next((each for each in keys if each.lower() == key.lower()), key)


def entry(mapping: Any, key: str) -> Any:
    return mapping.get(key_in(mapping, key)) if isinstance(mapping, dict) else None


def entries(mapping: Any, key: str) -> dict[str, Any]:
    found = entry(mapping, key)
    return found if isinstance(found, dict) else {}


def reference_in(value: Any) -> Reference | None:
    if isinstance(value, str) and value.startswith("$") and not value.startswith("$$"):
        return Reference.parse(value[1:])
    return value if isinstance(value, Reference) else None


def text_of(content: bytes) -> str:
    """That of a workflow file which has been read without an error."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8-sig")
