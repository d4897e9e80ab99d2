version: 1
name: Edges
description: Mark the edges in a photo, or in every photo of a folder.
inputs:
  photo: {type: path, default: data/parts.png, help: "A file, a folder or a glob"}
  sigma: {type: float, default: 2.0, min: 0.1, max: 20, help: "More blur keeps only the bolder edges"}
nodes:
  read:   {op: io.ReadImage, with: {path: $photo, mode: rgb}}
  # Image ops keep their dtype, so floats spare the blur and the slope from rounding.
  floats: {op: Cast, with: {input: $read, to: float32}}
  gray:   {op: image.Gray, with: {image: $floats}}
  smooth: {op: image.GaussianBlur, with: {image: $gray, sigma: $sigma}, device: [gpu, cpu]}
  slope:  {op: image.Sobel, with: {image: $smooth}}
  strong: {op: Greater, with: {A: $slope.magnitude, B: 40}}
  # The one-channel mask and the colour both broadcast over the photo.
  marked: {op: Where, with: {condition: $strong, X: [255, 64, 0], Y: $read}}
  save:   {op: io.WriteImage, with: {image: $marked, path: "{stem}-edges.png"}}
outputs:
  mask: $strong
layout:
  read: [0, 120]
  floats: [260, 0]
  gray: [520, 0]
  smooth: [780, 0]
  slope: [1040, 0]
  strong: [520, 300]
  marked: [780, 300]
  save: [1040, 300]
