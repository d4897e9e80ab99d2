version: 1
name: Two devices
description: Outline a softened photo, with one branch on a second device where there is one.
inputs:
  photo: {type: path, default: data/parts.png, help: "A file, a folder or a glob"}
device: cpu
nodes:
  read:   {op: io.ReadImage, with: {path: $photo, mode: rgb, background: 0.5}}
  # A list is in order of preference. Transfers, and the events that order them, are added for you.
  # With no GPU, POCL_DEVICES="pthread pthread" makes two devices of the CPU. --profile shows both at work.
  soft:   {op: image.GaussianBlur, with: {image: $read, sigma: 8}, device: [gpu, "cpu:1", cpu]}
  gray:   {op: image.Gray, with: {image: $read}}
  levels: {op: image.ToTensor, with: {image: $gray, peak: 255, layout: HWC}}
  slope:  {op: image.Sobel, with: {image: $levels}}
  lines:  {op: Greater, with: {A: $slope.magnitude, B: 120}}
  joined: {op: image.Composite, with: {image: $soft, overlay: [[1.0]], mask: $lines}}
  save:   {op: io.WriteImage, with: {image: $joined, path: "{stem}-outlined.png"}}
outputs:
  image: $joined
layout:
  read: [0, 120]
  soft: [520, 0]
  gray: [260, 240]
  levels: [520, 240]
  slope: [780, 240]
  lines: [1040, 240]
  joined: [1300, 0]
  save: [1300, 300]
