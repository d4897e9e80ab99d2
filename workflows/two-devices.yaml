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
  read: [0, 0]
  soft: [0, 320]
  gray: [260, 0]
  levels: [520, 0]
  slope: [780, 0]
  lines: [0, 580]
  joined: [260, 320]
  save: [520, 320]
