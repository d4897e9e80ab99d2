"""What the editor knows of ports beyond their declarations: when they count, and what their values stand for."""

from collections.abc import Mapping
from typing import Any

from clflow.app.editor.core import Op, Port

# A port counts only while another has one of these values. None is for one that is not given.
_ONLY_WITH: dict[str, dict[str, tuple[str, tuple[str | None, ...]]]] = {
    "image.Threshold": {"value": ("method", ("fixed", "adaptive")), "size": ("method", ("adaptive",))},
    "image.Warp": {"value": ("border", ("constant",))},
    "image.Colormap": dict.fromkeys(("low", "high"), ("name", ("viridis", "inferno", "turbo", "jet"))),
    "image.Crop": dict.fromkeys(("left", "top", "width", "height"), ("region", (None,))),
    "image.FlatField": {"sigma": ("flat", (None,))},
    "image.ToTensor": {"scale": ("peak", (None,))},
    "vision.DecodeBoxes": {"prototypes": ("task", ("auto", "segment"))},
    "Resize": {"cubic_coeff_a": ("mode", ("cubic",)), "nearest_mode": ("mode", ("nearest",))},
    "Pad": {"constant_value": ("mode", ("constant",))},
}
_COMPARISONS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")

# Levels of the op's first input, which are dragged on its histogram.
CUTS = {"image.Threshold": ("value",), "image.InRange": ("low", "high")} | dict.fromkeys(_COMPARISONS, ("B",))
# Tensor ports that mostly hold one number.
NUMBERS = CUTS | {
    "table.Filter": ("min", "max"),
    "image.Peaks": ("threshold",),
    "image.Crop": ("left", "top", "width", "height"),
}
LEVELS = ("value", "low", "high", "threshold", "strength", "min", "max", "A", "B")
LENGTHS = ("left", "top", "width", "height", "short_side", "margin", "distance", "size", "overlap")
COLOURS = {"vision.Draw": "color", "image.Composite": "overlay"}
COLUMNS = ("column", "columns", "by", "label", "without")
TABLE_OUTPUTS = ("table", "boxes", "edges")  # known by their names, before anything is computed
PICTURE_OUTPUTS = ("image", "frame", "stack", "mask", "labels", "magnitude")
ODD_SIZES = ("image.Threshold", "image.Median", "image.Morphology")
# The first is drawn unless the user chooses another.
_REGIONS = {
    "vision.Caliper": ("line",),
    "vision.FitLine": ("line",),
    "vision.FitCircle": ("circle",),
    "vision.Count": ("line", "rect", "circle", "polygon"),
}


def is_ignored(op: Op, port: Port, given: Mapping[str, Any]) -> bool:
    """`given` has its keys in lower case. A port that is wired stays, and so does one whose method is."""
    if port.name not in _ONLY_WITH.get(op.name, ()) or str(given.get(port.name.lower())).startswith("$"):
        return False
    name, values = _ONLY_WITH[op.name][port.name]
    other = op.port(name)
    value = given.get(name, other.default if other else None)
    if value is None or values == (None,):
        return value not in values and port.name.lower() not in given
    return not str(value).startswith("$") and str(value).lower() not in values


def region_kinds(op_name: str) -> tuple[str, ...]:
    return _REGIONS.get(op_name, ("rect", "circle", "polygon", "line"))
