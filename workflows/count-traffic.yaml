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
  read: [0, 160]
  moving: [260, 0]
  clean: [520, 0]
  whole: [780, 0]
  labels: [1040, 0]
  blobs: [1300, 0]
  boxes: [1560, 0]
  tracks: [1820, 0]
  count: [2080, 140]
  row: [2340, 140]
  totals: [2600, 140]
  paths: [2080, 0]
  drawn: [2340, 320]
  save: [2600, 320]
