version: 1
name: Two devices
description: Outline a softened photo, with one branch on a second device where there is one.
inputs:
  photo: {type: path, default: data/parts.png, help: "A file, a folder or a glob"}
device: cpu
nodes:
  read:   {op: io.ReadImage, with: {path: $photo, mode: rgb}}
  # A list is in order of preference. Transfers, and the events that order them, are added for you.
  # With no GPU, POCL_DEVICES="pthread pthread" makes two devices of the CPU. --profile shows both at work.
  soft:   {op: image.GaussianBlur, with: {image: $read, sigma: 8}, device: [gpu, "cpu:1", cpu]}
  gray:   {op: image.Gray, with: {image: $read}}
  slope:  {op: image.Sobel, with: {image: $gray}}
  lines:  {op: Greater, with: {A: $slope.magnitude, B: 120}}
  joined: {op: Where, with: {condition: $lines, X: [255, 255, 255], Y: $soft}}
  save:   {op: io.WriteImage, with: {image: $joined, path: "{stem}-outlined.png"}}
outputs:
  image: $joined
layout:
  read: [0, 0]
  soft: [240, 0]
  gray: [240, 180]
  slope: [480, 0]
  lines: [720, 0]
  joined: [960, 0]
  save: [1200, 0]
