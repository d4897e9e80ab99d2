version: 1
name: Motion
description: Tint what moves in a video, and write each frame's moving share to a CSV file.
inputs:
  video:     {type: path, default: data/belt.mp4, help: "A file, a folder or a glob"}
  threshold: {type: float, default: 12, min: 0, max: 255, help: "The change of brightness that counts"}
nodes:
  read:   {op: io.ReadVideo, with: {path: $video}}
  floats: {op: Cast, with: {input: $read, to: float32}}
  gray:   {op: image.Gray, with: {image: $floats}}
  smooth: {op: image.GaussianBlur, with: {image: $gray, sigma: 1.5}}
  # The frame before stays on the device. A video's first frame is compared with itself.
  before: {op: flow.Previous, with: {value: $smooth}}
  change: {op: Sub, with: {A: $smooth, B: $before}}
  size:   {op: Abs, with: {X: $change}}
  moving: {op: image.Threshold, with: {image: $size, value: $threshold}}
  tinted: {op: image.Composite, with: {image: $read, overlay: [0, 255, 120], mask: $moving, opacity: 0.6}}
  save:   {op: io.WriteVideo, with: {frame: $tinted, path: "{stem}-motion.mp4"}}
  ones:   {op: Cast, with: {input: $moving, to: float32}}
  share:  {op: ReduceMean, with: {data: $ones, keepdims: 0}}
  row:    {op: table.Make, with: {columns: {moving: $share}}}
  report: {op: io.WriteTable, with: {table: $row, path: motion.csv}}
outputs:
  share: $share
layout:
  read: [0, 0]
  floats: [260, 0]
  gray: [520, 0]
  smooth: [780, 0]
  before: [0, 300]
  change: [260, 300]
  size: [520, 300]
  moving: [780, 300]
  tinted: [0, 620]
  save: [260, 620]
  ones: [0, 920]
  share: [260, 920]
  row: [520, 620]
  report: [780, 620]
