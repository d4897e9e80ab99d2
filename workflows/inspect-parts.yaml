version: 1
name: Inspect parts
description: Measure the bright parts in each photo, and reject a photo that has a misshapen one.
inputs:
  photo:     {type: path, default: data/parts.png, help: "A file, a folder or a glob"}
  min_area:  {type: float, default: 200, help: "In pixels; anything smaller is dirt"}
  roundness: {type: float, default: 0.5, min: 0, max: 1, help: "The lowest circularity that passes"}
nodes:
  read:    {op: io.ReadImage, with: {path: $photo, background: 0}}
  gray:    {op: image.Gray, with: {image: $read}}
  smooth:  {op: image.GaussianBlur, with: {image: $gray, sigma: 1}}
  # The top-hat removes what is wider than 81 pixels: the uneven light, but no part.
  level:   {op: image.Morphology, with: {image: $smooth, operation: tophat, shape: rect, size: 81}}
  bright:  {op: image.Threshold, with: {image: $level, method: otsu}}
  solid:   {op: image.FillHoles, with: {mask: $bright}}
  clean:   {op: image.Morphology, with: {image: $solid, operation: open, shape: ellipse, size: 5}}
  labels:  {op: image.Label, with: {mask: $clean}}
  regions: {op: image.Measure, with: {labels: $labels, image: $gray}}
  parts:   {op: table.Filter, with: {table: $regions, column: area, min: $min_area}}
  bad:     {op: table.Filter, with: {table: $parts, column: circularity, max: $roundness}}
  no_bad:  {op: Equal, with: {A: $bad.count, B: 0}}
  # A rejected photo is still written, and the run exits with 3.
  verdict: {op: flow.Check, with: {condition: $no_bad, message: "a part is not round enough"}}
  rows:    {op: table.Make, with: {table: $parts, columns: {passed: $verdict}}}
  report:  {op: io.WriteTable, with: {table: $rows, path: parts.csv}}
  green:   {op: vision.Draw, with: {image: $read, boxes: $parts, label: label, color: [60, 220, 90]}}
  red:     {op: vision.Draw, with: {image: $green, boxes: $bad, label: label, color: [255, 50, 40]}}
  save:    {op: io.WriteImage, with: {image: $red, path: "{stem}-parts.png"}}
outputs:
  count: $parts.count
layout:
  read: [0, 0]
  gray: [260, 0]
  smooth: [520, 0]
  level: [780, 0]
  bright: [0, 340]
  solid: [260, 340]
  clean: [520, 340]
  labels: [780, 340]
  regions: [0, 680]
  parts: [260, 680]
  bad: [520, 680]
  no_bad: [780, 680]
  verdict: [0, 960]
  rows: [260, 960]
  report: [520, 960]
  green: [0, 1100]
  red: [260, 1140]
  save: [520, 1140]
  frame 1: {frame: Even the light, nodes: [read, gray, smooth, level]}
  frame 2: {frame: Find the parts, nodes: [bright, solid, clean, labels]}
  frame 3: {frame: Judge them, nodes: [regions, parts, bad, no_bad]}
  frame 4: {frame: Report, nodes: [verdict, rows, report, green, red, save]}
