version: 1
name: Edges
description: Mark the edges in a photo, or in every photo of a folder.
inputs:
  photo: {type: path, default: data/parts.png, help: "A file, a folder or a glob"}
  sigma: {type: float, default: 2.0, min: 0.1, max: 20, help: "More blur keeps only the bolder edges"}
nodes:
  read:   {op: io.ReadImage, with: {path: $photo, mode: rgb, background: 0.5}}
  # Floats spare the blur and the slope from rounding. White is 255, whatever the photo's depth.
  floats: {op: image.ToTensor, with: {image: $read, peak: 255, layout: HWC}}
  gray:   {op: image.Gray, with: {image: $floats}}
  smooth: {op: image.GaussianBlur, with: {image: $gray, sigma: $sigma}, device: [gpu, cpu]}
  slope:  {op: image.Sobel, with: {image: $smooth}}
  strong: {op: Greater, with: {A: $slope.magnitude, B: 40}}
  # A picture of one pixel is scaled to the photo's depth, which a bare colour is not.
  marked: {op: image.Composite, with: {image: $read, overlay: {dtype: uint8, values: [[[255, 64, 0]]]}, mask: $strong}}
  save:   {op: io.WriteImage, with: {image: $marked, path: "{stem}-edges.png"}}
outputs:
  mask: $strong
layout:
  read: [0, 0]
  floats: [260, 0]
  gray: [520, 0]
  smooth: [780, 0]
  slope: [0, 300]
  strong: [260, 300]
  marked: [520, 300]
  save: [780, 300]
