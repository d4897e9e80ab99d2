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
  read: [0, 120]
  soft: [520, 0]
  gray: [260, 240]
  slope: [520, 240]
  lines: [780, 240]
  joined: [1040, 0]
  save: [1040, 300]
