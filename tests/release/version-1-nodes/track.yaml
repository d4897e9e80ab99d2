# What moves through a folder of frames is tracked and counted.
version: 1
nodes:
  read:   {op: io.ReadImage, with: {path: frames}}
  moving: {op: vision.Background, with: {image: $read, rate: 0.01}}
  labels: {op: image.Label, with: {mask: $moving}}
  blobs:  {op: image.Measure, with: {labels: $labels}}
  before: {op: flow.Previous, with: {value: $blobs}}
  tracks: {op: vision.Track, with: {boxes: $blobs, lost: 2}}
  count:  {op: vision.Count, with: {boxes: $tracks, region: {line: [14.5, 0, 14.5, 24]}}}
  drawn:  {op: vision.Draw, with: {image: $read, labels: $labels}}
outputs:
  id: $tracks.id
  forward: $count.forward
  before: $before.area
  drawn: $drawn
