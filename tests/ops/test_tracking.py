"""State between items: the background, tracks and totals, beside a published ByteTrack and known truth."""

import json
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy import optimize

from clflow.dataflow import Workflow, WorkflowError
from clflow.ops.vision.assignment import best_pairs
from tests import downloads
from tests.app.test_commands import command
from tests.support import arrays, files_in, load, rows_of, run_op, write

SIDES = ("left", "top", "width", "height")


def frames(*pictures):
    Path("in").mkdir(exist_ok=True)
    for number, picture in enumerate(pictures):
        cv2.imwrite(f"in/{number}.png", picture)


def test_the_best_pairs_are_scipys():
    random = np.random.default_rng(0)
    for _ in range(300):
        gains = random.normal(random.uniform(-1.5, 1), 1, random.integers(0, 9, 2)).round(1)
        pairs = best_pairs(gains)
        assert len({row for row, _ in pairs}) == len({column for _, column in pairs}) == len(pairs)
        best = gains.clip(0)[optimize.linear_sum_assignment(gains.clip(0), maximize=True)].sum()
        assert sum(gains[pair] for pair in pairs) == pytest.approx(best)


def test_the_background_is_opencvs_running_mean_and_what_passes_leaves_no_trail(family):
    random = np.random.default_rng(0)
    pictures = random.integers(90, 100, (14, 30, 40, 3), np.uint8)
    pictures[2:7, 5:9, 5:9, 1] = 255
    frames(*pictures, pictures[0, :9])
    workflow = load("""
        nodes:
          read: {op: io.ReadImage, with: {path: in}}
          scene: {op: vision.Background, with: {image: $read, rate: 0.1}}
        outputs: {mask: $scene, scene: $scene.background}
    """)
    *results, resized = (arrays(each.outputs) for each in workflow.compile(**family).stream())
    assert [each["mask"].sum() for each in results] == [0] * 2 + [16] * 5 + [0] * 7 and not resized["mask"].any()
    mean = np.float32(pictures[0])
    for picture, result in zip(pictures, results, strict=True):
        cv2.accumulateWeighted(picture, mean, 0.1)
        np.testing.assert_allclose(result["scene"][10:, :, ::-1], mean[10:], atol=0.501)


def tracked(each_frames_boxes, *, scored=True, line="{line: [300, 0, 300, 400]}", **ports):
    """Each frame's rows and totals. A box is left, top, width, height, score and the truth of which object it is."""
    boxes = np.full((len(each_frames_boxes), max(2, *map(len, each_frames_boxes)), 6), -1, np.float32)
    for row, own in zip(boxes, each_frames_boxes, strict=True):
        row[: len(own)] = np.reshape(own, (-1, 6))
    Path("frames.txt").write_text("x\n" * len(boxes))
    np.save("boxes.npy", boxes)
    names = {name: n for n, name in enumerate((*SIDES, "score" if scored else "unused", "truth"))}
    columns = "\n".join(
        f"  {name}: {{op: Gather, with: {{data: $own, indices: {n}, axis: 1}}}}" for name, n in names.items()
    )
    text = f"""nodes:
  read: {{op: io.ReadText, with: {{path: frames.txt}}}}
  all: {{op: io.ReadTensor, with: {{path: boxes.npy}}}}
  frame: {{op: Gather, with: {{data: $all, indices: $read.line}}}}
  own: {{op: Reshape, with: {{data: $frame, shape: [-1, 6]}}}}
{columns}
  table: {{op: table.Make, with: {{columns: {{{", ".join(f"{name}: ${name}" for name in names)}}}}}}}
  boxes: {{op: table.Filter, with: {{table: $table, column: width, min: 0}}}}
  tracks: {{op: vision.Track, with: {json.dumps({"boxes": "$boxes"} | ports)}}}
  count: {{op: vision.Count, with: {{boxes: $tracks, region: {line}}}}}
outputs: {{tracks: $tracks, forward: $count.forward, backward: $count.backward, inside: $count.inside}}
"""
    return [arrays(each.outputs) for each in load(text).compile().stream()]


def switches(pairs):
    """How often an object's id changes, of (truth, id) in the order of the frames."""
    ids = defaultdict(list)
    for truth, number in pairs:
        ids[truth].append(number)
    return sum(np.count_nonzero(np.diff(each)) for truth, each in ids.items() if truth >= 0)


def pairs_in(results):
    return [
        pair
        for each in results
        for pair in zip(each["tracks"]["truth"].tolist(), each["tracks"]["id"].tolist(), strict=True)
    ]


def totals(result):
    return [int(result[name]) for name in ("forward", "backward", "inside")]


def test_ids_outlast_a_crossing_a_gap_and_weak_boxes():
    def frame(n):
        boxes = [[100 + 6 * n, 100, 40, 30, 0.9, 0], [460 - 6 * n, 104, 40, 30, 0.9, 1]]
        boxes += [] if 25 <= n < 35 else [[130 + 5 * n, 200, 30, 30, 0.3 if 40 < n < 50 else 0.8, 2]]
        return [*boxes, [500, 300, 30, 30, 0.3, -1], *[[50, 300, 30, 30, 0.9, -1]] * (n == 9), [np.nan, 0, 9, 9, 1, -1]]

    results = tracked([*map(frame, range(60)), []])
    assert set(pairs_in(results)) == {(0, 1), (1, 2), (2, 3)} and len(pairs_in(results)) == 170
    assert totals(results[-1]) == [2, 1, 1] and results[-1]["tracks"]["id"].size == 0
    assert (2, 4) in pairs_in(tracked(list(map(frame, range(40))), lost=9))
    assert (2, 4) not in pairs_in(tracked(list(map(frame, range(40))), lost=10))


def test_blobs_that_merge_as_they_pass_keep_their_ids():
    def frame(n):
        first, second = 150 + 3 * n, 400 - 3 * n
        if abs(first - second) < 50:
            return [[min(first, second), 100, abs(first - second) + 50, 34, 1, -1]]
        return [[first, 100, 50, 30, 1, 0], [second, 104, 50, 30, 1, 1]]

    results = tracked(list(map(frame, range(80))), scored=False)
    assert set(pairs_in(results)) == {(0, 1), (1, 2)} and totals(results[-1]) == [1, 1, 0]


def test_a_crowd_has_no_more_id_switches_than_a_published_bytetrack(monkeypatch):
    monkeypatch.syspath_prepend(downloads.unpacked("trackers==2.6.1"))
    import supervision
    from trackers import ByteTrackTracker

    random = np.random.default_rng(0)
    places, speeds, sizes = (
        random.uniform(0, 600, (30, 2)),
        random.normal(0, 3, (30, 2)),
        random.uniform(25, 70, (30, 2)),
    )
    hidden = random.integers(0, 200, (30, 1)) + np.arange(10)
    crowd = []
    for n in range(200):
        speeds += random.normal(0, 0.15, speeds.shape) - (places - 300) * 2e-4
        places += speeds
        scores = np.where(random.random(30) < 0.15, random.uniform(0.2, 0.5, 30), random.uniform(0.7, 1, 30))
        boxes = np.column_stack([random.normal(np.hstack([places, sizes]), 1.5), scores, range(30)])
        crowd.append(boxes[(random.random(30) > 0.05) & (hidden != n).all(1)])
    peer, theirs = ByteTrackTracker(), []
    for boxes in crowd:
        corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:4]])
        found = peer.update(supervision.Detections(corners, confidence=boxes[:, 4], class_id=boxes[:, 5].astype(int)))
        theirs += [pair for pair in zip(found.class_id, found.tracker_id, strict=True) if pair[1] >= 0]
    ours = pairs_in(tracked(crowd))
    assert switches(ours) <= switches(theirs) and len(ours) > 0.98 * len(theirs)


def test_a_line_has_ends_and_wavering_on_it_counts_once():
    wavering = [260, 270, 278, 282, 279, 283, 278, 284, 292, 300]
    boxes = [[[left, 100, 40, 40, 1, 0], [260 + 5 * n, 500, 40, 40, 1, 1]] for n, left in enumerate(wavering)]
    results = tracked(boxes)
    assert [totals(each)[0] for each in results] == [0] * 3 + [1] * 7 and totals(results[-1]) == [1, 0, 1]
    assert totals(tracked(boxes, line="{line: [300, 600, 300, 0]}")[-1]) == [0, 2, -2]


def test_an_area_counts_entries_exits_and_who_is_in_it():
    boxes = [[[10 * n, 80, 40, 40, 1, 0], [180, 90, 20, 20, 1, 1]] for n in range(30)]
    results = tracked(boxes, line="{circle: [200, 100, 50]}")
    assert [totals(results[n]) for n in (0, 18, 29)] == [[0, 0, 1], [1, 0, 2], [1, 1, 1]]
    with pytest.raises(WorkflowError, match="Track gives them one"):
        run_op("vision.Count", boxes={name: np.ones(2) for name in SIDES}, region="{line: [0, 0, 0, 9]}")


def test_previous_carries_a_table():
    cv2.imwritemulti(
        "pages.tif",
        [
            np.eye(9, dtype=np.uint8)[:, ::-1] * (np.arange(9) % 2 * (np.arange(9) < n)).astype("u1")
            for n in (4, 0, 8, 2)
        ],
    )
    workflow = load("""
        nodes:
          read: {op: io.ReadImage, with: {path: pages.tif}}
          labels: {op: image.Label, with: {mask: $read}}
          blobs: {op: image.Measure, with: {labels: $labels}}
          before: {op: flow.Previous, with: {value: $blobs}}
        outputs: {x: $before.x}
    """)
    assert [each.outputs["x"].numpy().tolist() for each in workflow.compile().stream()] == [
        [3, 1],
        [3, 1],
        [],
        [7, 5, 3, 1],
    ]


STATEFUL = """
    nodes:
      read:  {op: io.ReadImage, with: {path: in}}
      scene: {op: vision.Background, with: {image: $read, rate: 0.5, threshold: 255}}
      save:  {op: io.WriteImage, with: {image: $scene.background, path: "{stem}.png"}}
      level: {op: ReduceMax, with: {data: $scene.background}}
      row:   {op: table.Make, with: {columns: {level: $level}}}
      rows:  {op: io.WriteTable, with: {table: $row, path: levels.csv}}
"""


def test_an_item_that_fails_to_be_written_leaves_no_state_though_the_next_were_under_way():
    frames(*(np.full((9, 9), level, np.uint8) for level in (0, 64, 255, 96, 128, 0)))
    for mode in ("sequential", "pipeline"):
        Path(mode, "2.png").mkdir(parents=True)
        results = list(Workflow.load(write(STATEFUL)).compile(mode=mode).stream(out=mode))
        assert [each.name for each in results if each.error] == ["2.png"]
        assert [row["level"] for row in rows_of(f"{mode}/levels.csv")] == ["0", "32", "64", "96", "48"]


@pytest.mark.slow
def test_resuming_does_a_folder_again_if_state_runs_through_it():
    frames(*(np.full((9, 9), 40 * n, np.uint8) for n in range(5)))
    command("run-workflow", write(STATEFUL))
    assert "5 done before" in command("run-workflow", "flow.yaml", "--resume").stderr
    Path("in/2.png").unlink(), Path("out/2.png").unlink()
    assert "scene carries state through in" in command("run-workflow", "flow.yaml", "--resume").stderr
    command("run-workflow", "flow.yaml", "--out", "fresh")
    assert files_in("out") == files_in("fresh")
