version: 1
name: Inspect parts
description: Measure the bright parts in each photo, and reject a photo that has a misshapen one.
inputs:
  photo:     {type: path, default: data/parts.png, help: "A file, a folder or a glob"}
  min_area:  {type: float, default: 200, help: "In pixels; anything smaller is dirt"}
  roundness: {type: float, default: 0.5, min: 0, max: 1, help: "The lowest circularity that passes"}
nodes:
  read:    {op: io.ReadImage, with: {path: $photo}}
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
  gray: [240, 0]
  smooth: [480, 0]
  level: [720, 0]
  bright: [960, 0]
  solid: [1200, 0]
  clean: [1440, 0]
  labels: [1680, 0]
  regions: [1920, 0]
  parts: [2160, 0]
  bad: [2400, 0]
  no_bad: [2640, 0]
  verdict: [2880, 0]
  rows: [3120, 0]
  report: [3360, 0]
  green: [2400, 180]
  red: [2640, 180]
  save: [2880, 180]
