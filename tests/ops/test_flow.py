"""Bodies over rows and tiles, state between items, and checks."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage

from clflow.dataflow import WorkflowError
from tests.support import arrays, load, rows_of

CROPS = """
    inputs: {image: {type: tensor}, boxes: {type: table}}
    nodes:
      wide: {op: table.Filter, with: {table: $boxes, column: width, min: 2}}
      each: {op: flow.ForEach, with: {body: total, over: $wide}, args: {image: $image}}
    outputs: {table: $each}
    subflows:
      total:
        inputs: {row: {type: table}, image: {type: tensor}}
        nodes:
          part: {op: image.Crop, with: {image: $image, left: $row.left, top: 0, width: $row.width}}
          sum: {op: ReduceSum, with: {data: $part, keepdims: 0}}
        outputs: {sum: $sum, name: $row.name}
"""
BY_NAME = CROPS.replace("row: {type: table}", "left: {type: tensor}, width: {type: int}, name: {type: tensor}")


@pytest.mark.parametrize("text", [CROPS, BY_NAME.replace("$row.", "$")], ids=["as a row", "by name"])
def test_for_each_runs_on_a_tables_kept_rows(text, family):
    executable, image = load(text).compile(**family), np.arange(40, dtype=np.int32).reshape(2, 20)
    for widths in ([3, 1, 5, 2, 2, 9, 4], [1] * 7, [1, 1, 1, 6, 1, 1, 1]):
        boxes = {"left": list(range(7)), "width": widths, "name": list("abcdefg")}
        table = arrays(executable.run({"image": image, "boxes": boxes}))["table"]
        kept = [left for left, width in enumerate(widths) if width > 1]
        assert table["sum"].tolist() == [image[:, left : left + widths[left]].sum() for left in kept]
        assert table["name"].tolist() == [boxes["name"][left] for left in kept]


@pytest.mark.parametrize("rows", [0, 2, 9])
def test_for_each_runs_along_a_tensors_first_axis(rows):
    x = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
    outputs = (
        load("""
        inputs: {x: {type: tensor}}
        nodes: {each: {op: flow.ForEach, with: {body: scaled, over: $x}, args: [2.0]}}
        outputs: {y: $each.y}
        subflows:
          scaled:
            inputs: {row: {type: tensor}, by: {type: float}}
            nodes: {y: {op: Mul, with: {A: $row, B: $by}}}
            outputs: {y: $y}
    """)
        .compile()
        .run({"x": x})
    )
    np.testing.assert_array_equal(outputs["y"].numpy(), 2 * x, strict=True)


@pytest.mark.parametrize(("shape", "size"), [((300, 451), 64), ((70, 90), 64), ((20, 200), 50), ((9, 9), 256)])
def test_tiles_give_the_untiled_result_once_they_overlap_enough(shape, size, family):
    executable = load("""
        inputs: {image: {type: tensor}, size: {type: int}, overlap: {type: int}}
        nodes:
          whole: {op: flow.Subflow, with: {body: larger}, args: [$image]}
          tiled: {op: flow.Tiled, with: {body: larger, image: $image, size: $size, overlap: $overlap}}
        outputs: {whole: $whole, tiled: $tiled}
        subflows:
          larger:
            inputs: {tile: {type: tensor}}
            nodes:
              spread: {op: image.Morphology, with: {image: $tile, operation: dilate, size: 11}}
              twice: {op: image.Resize, with: {image: $spread, scale: 2, method: nearest}}
            outputs: {image: $twice}
    """).compile(**family)
    inputs = {"image": skimage.data.chelsea()[: shape[0], : shape[1]], "size": size}
    same = [np.array_equal(*arrays(executable.run(inputs | {"overlap": overlap})).values()) for overlap in (5, 3)]
    assert same == [True, max(shape) <= size]


def pages(name, values):
    Path("in").mkdir(exist_ok=True)
    cv2.imwritemulti(f"in/{name}.tif", [np.full((2, 2), value, np.uint8) for value in values])


STATE = """
    nodes:
      read: {op: io.ReadImage, with: {path: in}}
      peak: {op: ReduceMax, with: {data: $read, keepdims: 0}}
      index: {op: Cast, with: {input: $peak, to: int64}}
      value: {op: Gather, with: {data: [0.0, 1.0, 2.0, 3.0, 4.0], indices: $index}}
      earlier: {op: flow.Previous, with: {value: $total, initial: 0}}
      total: {op: Add, with: {A: $earlier, B: $value}}
      last: {op: flow.Previous, with: {value: $value}}
      small: {op: Less, with: {A: $total, B: 6}}
      verdict: {op: flow.Check, with: {condition: $small, message: too much}}
    outputs: {total: $total, last: $last}
"""


@pytest.mark.parametrize("mode", ["sequential", "pipeline"])
def test_state_resets_at_each_file_and_skips_failed_items(mode):
    pages("a", [1, 2, 99, 3])
    pages("b", [4, 1])
    results = list(load(STATE).compile(mode=mode).stream())
    found = [None if x.error else tuple(each.item() for each in arrays(x.outputs).values()) for x in results]
    assert found == [(1, 1), (3, 1), None, (6, 2), (4, 4), (5, 4)]
    assert [(x.name, each.node, each.message) for x in results for each in x.rejections] == [
        ("a.tif#4", "verdict", "too much")
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (", initial: 0", "", 'needs an "initial"'),
        ("flow.Previous, with: {value: $total, initial: 0}", "Neg, with: {X: $total}", "only flow.Previous can close"),
    ],
)
def test_a_cycle_needs_previous_and_a_start(old, new, message):
    pages("a", [1])
    with pytest.raises(WorkflowError, match=message):
        load(STATE.replace(old, new)).compile().run()


def test_an_item_that_cannot_be_written_leaves_no_row_and_no_state():
    Path("in").mkdir()
    cv2.imwritemulti("in/a.tif", [np.zeros((2, width), np.uint8) for width in (2, 3, 2)])
    workflow = load("""
        nodes:
          read: {op: io.ReadImage, with: {path: in}}
          earlier: {op: flow.Previous, with: {value: $count, initial: 0}}
          count: {op: Add, with: {A: $earlier, B: 1}}
          row: {op: table.Make, with: {columns: {count: $count}}}
          rows: {op: io.WriteTable, with: {table: $row, path: t.csv}}
          all: {op: io.WriteTensor, with: {tensor: $read, path: all.npy}}
    """)
    assert [result.error and result.error.node for result in workflow.compile().stream()] == [None, "all", None]
    assert rows_of("out/t.csv") == [{"item": "a.tif#1", "count": "1"}, {"item": "a.tif#3", "count": "2"}]


def test_with_no_rows_a_body_that_reads_sizes_still_gives_its_columns_their_form():
    executable = load(CROPS.replace("{data: $part,", "{data: $part, axes: [0, 1],")).compile()
    table = executable.run(
        {"image": np.ones((2, 2, 3), np.int32), "boxes": {"left": [0], "width": [1], "name": ["a"]}}
    )["table"]
    assert (table["sum"].dtype, table["sum"].shape, table["name"].dtype) == (np.int32, (0, 3), object)
