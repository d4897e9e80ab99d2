version: 1
name: Count traffic
description: Follow what moves in a video or a live stream, and count it across a line in both directions.
inputs:
  video:    {type: path, default: data/road.mp4, help: "A file, a folder, a glob, camera:0 or a stream's address"}
  line:     {type: tensor, dtype: float32, shape: [4], default: [240, 0, 240, 270], help: "x0, y0, x1, y1"}
  min_area: {type: float, default: 100, min: 0, help: "In pixels; anything smaller is noise"}
nodes:
  read:   {op: io.ReadVideo, with: {path: $video}}
  moving: {op: vision.Background, with: {image: $read}}
  clean:  {op: image.Morphology, with: {image: $moving, operation: open, size: 3}}
  whole:  {op: image.Morphology, with: {image: $clean, operation: close, size: 7}}
  labels: {op: image.Label, with: {mask: $whole}}
  blobs:  {op: image.Measure, with: {labels: $labels}}
  boxes:  {op: table.Filter, with: {table: $blobs, column: area, min: $min_area}}
  # For a detector, put the nodes of the detect example from "square" to "boxes" in place of the six above.
  tracks: {op: vision.Track, with: {boxes: $boxes}}
  count:  {op: vision.Count, with: {boxes: $tracks, region: {line: $line}}}
  row:    {op: table.Make, with: {columns: {forward: $count.forward, backward: $count.backward}}}
  totals: {op: io.WriteTable, with: {table: $row, path: totals.csv}}
  paths:  {op: io.WriteTable, with: {table: $tracks, path: tracks.csv, without: mask}}
  drawn:
    op: vision.Draw
    with:
      image: $read
      boxes: $tracks
      label: id
      region: {line: $line}
      text: {forward: $count.forward, backward: $count.backward}
  save:   {op: io.WriteVideo, with: {frame: $drawn, path: "{stem}-tracks.mp4"}}
outputs:
  forward: $count.forward
  backward: $count.backward
layout:
  read: [0, 0]
  moving: [260, 0]
  clean: [520, 0]
  whole: [780, 0]
  labels: [0, 360]
  blobs: [260, 360]
  boxes: [520, 360]
  tracks: [780, 360]
  count: [260, 700]
  row: [520, 700]
  totals: [780, 700]
  paths: [0, 820]
  drawn: [520, 900]
  save: [780, 900]
  frame 1: {frame: Find what moves, nodes: [read, moving, clean, whole]}
  frame 2: {frame: Follow it, nodes: [labels, blobs, boxes, tracks]}
  frame 3: {frame: Count it, nodes: [line, count, row, totals, paths, drawn, save]}
  line: [0, 700]
