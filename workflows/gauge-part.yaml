version: 1
name: Gauge a part
description: Find a part at any angle, measure the width of its neck and its hole, and pass or reject it.
inputs:
  photo:    {type: path, default: data/bracket.png, help: "A file, a folder or a glob"}
  template: {type: path, default: data/bracket-template.png, help: "A good part, upright, with little around it"}
  limits:   {type: text, default: "39 < width < 41 and 23 < hole < 25", help: "In pixels"}
nodes:
  read:    {op: io.ReadImage, with: {path: $photo, background: 0}}
  sample:  {op: io.ReadImage, with: {path: $template, background: 0}}
  found:   {op: vision.Match, with: {image: $read, template: $sample, angle: 180}}
  upright: {op: vision.Align, with: {image: $read, boxes: $found, margin: 10}}
  # These two regions lie on the upright picture, and so follow the part.
  neck:    {op: vision.Caliper, with: {image: $upright, region: {line: [125, 25, 125, 95]}, thickness: 15}}
  bore:    {op: vision.FitCircle, with: {image: $upright, region: {circle: [54, 52, 12]}, reach: 6}}
  # A summary has a row even if nothing was found: then it is NaN, which no limit passes.
  hole:    {op: table.Summarize, with: {table: $bore, columns: diameter}}
  place:   {op: table.Summarize, with: {table: $found, columns: [x, y, angle]}}
  good:    {op: math.Expression, with: {expression: $limits}, args: {width: $neck.width, hole: $hole.mean}}
  verdict: {op: flow.Check, with: {condition: $good, message: "the part is missing, or outside its limits"}}
  row:
    op: table.Make
    with:
      columns:
        {x: $place.x_mean, y: $place.y_mean, angle: $place.angle_mean, width: $neck.width, hole: $hole.mean, passed: $verdict}
  report:  {op: io.WriteTable, with: {table: $row, path: gauged.csv}}
  circle:  {op: vision.MapBack, with: {boxes: $bore, transform: $upright.transform}}
  drawn:
    op: vision.Draw
    with: {image: $read, boxes: $found, region: $circle, text: {width: $neck.width, hole: $hole.mean, passed: $verdict}}
  save:    {op: io.WriteImage, with: {image: $drawn, path: "{stem}-gauged.png"}}
outputs:
  passed: $verdict
layout:
  read: [0, 0]
  sample: [0, 220]
  found: [260, 0]
  upright: [520, 0]
  neck: [260, 660]
  bore: [0, 520]
  hole: [260, 520]
  place: [0, 940]
  good: [520, 520]
  verdict: [780, 520]
  row: [260, 940]
  report: [520, 940]
  circle: [0, 1080]
  drawn: [260, 1210]
  save: [520, 1210]
  frame 1: {frame: Find the part, nodes: [read, sample, found, upright]}
  frame 2: {frame: Measure it, nodes: [neck, bore, hole, good, verdict]}
  frame 3: {frame: Report, nodes: [place, row, report, circle, drawn, save]}
