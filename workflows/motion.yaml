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
  floats: [240, 0]
  gray: [480, 0]
  smooth: [720, 0]
  before: [960, 0]
  change: [1200, 0]
  size: [1440, 0]
  moving: [1680, 0]
  tinted: [1920, 0]
  save: [2160, 0]
  ones: [1920, 180]
  share: [2160, 180]
  row: [2400, 0]
  report: [2640, 0]
