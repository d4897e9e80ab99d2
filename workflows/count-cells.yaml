version: 1
name: Count cells
description: Outline the bright cells in each stack or picture, parting those that touch, and measure them in µm.
inputs:
  photo:    {type: path, default: data/cells.tif, help: "A file, a folder or a glob"}
  channel:  {type: int, default: 0, min: 0, help: "The one that shows the cells, counted from 0"}
  radius:   {type: int, default: 6, min: 1, max: 500, help: "Of the smallest cell, in pixels"}
  min_area: {type: float, default: 0, min: 0, help: "In µm²; anything smaller is left out"}
nodes:
  read:     {op: io.ReadStack, with: {path: $photo}}
  stain:    {op: image.Channel, with: {image: $read, index: $channel}}
  flat:     {op: image.Project, with: {stack: $stain, method: max}}
  smooth:   {op: image.GaussianBlur, with: {image: $flat, sigma: 1}}
  bright:   {op: image.Threshold, with: {image: $smooth, method: otsu}}
  solid:    {op: image.FillHoles, with: {mask: $bright}}
  split:    {op: image.SplitTouching, with: {mask: $solid, min_distance: $radius}}
  measured:
    op: image.Measure
    with: {labels: $split, image: $flat, pixel_size: $read.pixel_size, extra: [major_axis, minor_axis, solidity]}
  cells:    {op: table.Filter, with: {table: $measured, column: area, min: $min_area}}
  report:   {op: io.WriteTable, with: {table: $cells, path: cells.csv}}
  kept:     {op: image.KeepLabels, with: {labels: $split, table: $cells}}
  shown:    {op: image.Normalize, with: {image: $flat, high: 99.9, dtype: uint8}}
  drawn:    {op: vision.Draw, with: {image: $shown, labels: $kept, text: {cells: $cells.count}}}
  save:     {op: io.WriteImage, with: {image: $drawn, path: "{stem}-cells.png"}}
outputs:
  count: $cells.count
layout:
  read: [0, 0]
  stain: [260, 0]
  flat: [520, 0]
  smooth: [780, 0]
  bright: [0, 340]
  solid: [260, 340]
  split: [520, 340]
  measured: [780, 340]
  cells: [0, 700]
  report: [260, 700]
  kept: [260, 840]
  shown: [260, 1100]
  drawn: [520, 700]
  save: [780, 700]
  frame 1: {frame: Flatten the stack, nodes: [read, stain, flat, smooth]}
  frame 2: {frame: Find the cells, nodes: [bright, solid, split, measured]}
  frame 3: {frame: Report, nodes: [cells, report, kept, shown, drawn, save]}
