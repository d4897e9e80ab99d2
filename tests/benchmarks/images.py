"""Time image ops on a 4K photo beside OpenCV, and arithmetic beside NumPy: host array in to host array out."""

import tempfile
from contextlib import chdir
from dataclasses import replace

import cv2
import numpy as np

from clflow.dataflow import Workflow
from clflow.dataflow.loading import load_graph
from clflow.dataflow.workflow.graph import Input, Reference
from tests.benchmarks.contest import RANDOM, figures, first_output, heading, options, race, row
from tests.benchmarks.plain import marked_edges
from tests.support import PHOTOS, load, relative_error

TEN_OPS = """
  a: {op: Mul, with: {A: $read, B: 1.5}}
  b: {op: Add, with: {A: $a, B: 0.25}}
  c: {op: Abs, with: {X: $b}}
  d: {op: Sqrt, with: {X: $c}}
  e: {op: Sub, with: {A: $d, B: $read}}
  f: {op: Relu, with: {X: $e}}
  g: {op: Mul, with: {A: $f, B: $f}}
  h: {op: Add, with: {A: $g, B: 1}}
  i: {op: Div, with: {A: $b, B: $h}}
  last: {op: Neg, with: {X: $i}}
"""


def ten_ops(numbers):
    """In place, on blocks that stay in cache."""
    result, spare = np.empty_like(numbers), np.empty(1 << 16, numbers.dtype)
    for x, shifted in zip(numbers.reshape(-1, spare.size), result.reshape(-1, spare.size), strict=True):
        np.add(np.multiply(x, 1.5, shifted), 0.25, shifted)
        np.subtract(np.sqrt(np.abs(shifted, spare), spare), x, spare)
        np.add(np.square(np.maximum(spare, 0, out=spare), spare), 1, spare)
        np.negative(np.divide(shifted, spare, shifted), shifted)
    return result


def workflow(nodes):
    return load(f"inputs: {{read: {{type: tensor}}}}\noutputs: {{y: $last}}\nnodes:\n{nodes}")


def alone(op, port="image", **ports):
    given = "".join(f", {name}: {value}" for name, value in ports.items())
    return workflow(f"  last: {{op: image.{op}, with: {{{port}: $read{given}}}}}")


def edges():
    """The example, with an input in place of its reader, and an output in place of its writer."""
    graph = load_graph("edges")
    inputs = {"read": Input("read"), "sigma": graph.inputs["sigma"]}
    nodes = tuple(graph.with_role("device"))
    return Workflow(replace(graph, inputs=inputs, nodes=nodes, outputs={"y": Reference("marked")}))


def levels(ours, peers):
    return cv2.absdiff(ours, peers).max()


def share(ours, peers):
    return np.count_nonzero(ours.reshape(peers.shape) != peers) / peers.size


def regions(ours, peers):
    """OpenCV numbers them in another order."""
    return share(ours > 0, peers > 0) + abs(ours.max() - peers.max())


def photo_4k():
    coffee = cv2.imread(PHOTOS / "coffee.png", cv2.IMREAD_COLOR_RGB)
    return cv2.resize(coffee, (3840, 2160), interpolation=cv2.INTER_CUBIC)


def rows():
    """A name, our workflow, the peer, the input, and the error with its limit."""
    photo = photo_4k()
    gray, numbers = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), RANDOM.standard_normal(1 << 24, "f")
    close, exact = (1e-6, relative_error), (0, share)

    def blur(image):
        return cv2.GaussianBlur(image, (13, 13), 2)

    yield "`edges` without files", edges(), lambda x: marked_edges(x, rgb=True), photo, (1e-4, share)
    yield "Gaussian blur, σ 2, float32", alone("GaussianBlur", sigma=2), blur, np.float32(photo), close
    yield "Gaussian blur, σ 2, uint8", alone("GaussianBlur", sigma=2), blur, photo, (2, levels)
    yield "ten elementwise ops on 16M floats", workflow(TEN_OPS), ten_ops, numbers, close
    for method, size in (("linear", (1600, 900)), ("area", (1600, 900)), ("cubic", (5120, 2880))):
        ours, flag = alone("Resize", width=size[0], method=method), getattr(cv2, f"INTER_{method.upper()}")
        name = f"resize to {size[0]}×{size[1]}, {method}"
        yield (
            name,
            ours,
            lambda x, size=size, flag=flag: cv2.resize(x, size, interpolation=flag),
            photo,
            (1, levels),
        )
    for operation, shape, size in (("dilate", "rect", 3), ("open", "ellipse", 5), ("tophat", "rect", 81)):
        element = cv2.getStructuringElement(getattr(cv2, f"MORPH_{shape.upper()}"), (size, size))
        ours, flag = alone("Morphology", operation=operation, shape=shape, size=size), f"MORPH_{operation.upper()}"
        name = f"{operation}, {size}-pixel {shape}, gray"
        yield name, ours, lambda x, y=element, flag=flag: cv2.morphologyEx(x, getattr(cv2, flag), y), gray, exact
    yield (
        "label",
        alone("Label", "mask"),
        lambda x: cv2.connectedComponents(x.view("u1"))[1],
        gray > 110,
        (0, regions),
    )


def main():
    chosen = options(__doc__, 21)
    print(f"\nOpenCV {cv2.__version__} on {cv2.getNumThreads()} threads; NumPy {np.__version__}")
    heading("3840 × 2160", "clflow, ms", "Peer, ms", "Ratio", "Error")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name, ours, peer, given, limit in rows():
            if chosen.only in name:
                with ours.compile(chosen.device) as executable:
                    rivals = (name, first_output(executable), lambda inputs, peer=peer: peer(inputs["read"]))
                    race(*rivals, [{"read": given}] * 3, *limit)
                    *times, error = race(*rivals, [{"read": given}] * chosen.turns, *limit)
                    *cells, written = figures(*times, error)
                    row(name, *cells, f"{error} of 255" if limit[1] is levels else written)


if __name__ == "__main__":
    main()
