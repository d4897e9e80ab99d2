version: 1
name: Detect
description: Run your YOLO model on a video, and write the boxes to a video and a CSV file.
inputs:
  video: {type: path, default: data/belt.mp4, help: "A file, a folder or a glob"}
  model: {type: path, help: "A YOLO export, as .onnx"}
  size:  {type: int, default: 640, min: 1, help: "The side of the square that the model takes"}
  score: {type: float, default: 0.25, min: 0, max: 1, help: "The lowest score that is kept"}
  format: {type: text, default: auto, choices: [auto, v8, v5, v10], help: "The layout of the model's output"}
nodes:
  read:   {op: io.ReadVideo, with: {path: $video}}
  square: {op: image.Letterbox, with: {image: $read, width: $size}}
  tensor: {op: image.ToTensor, with: {image: $square}}
  yolo:   {op: onnx.Model, with: {path: $model}, args: [$tensor]}
  all:    {op: vision.DecodeBoxes, with: {tensor: $yolo, score: $score, format: $format}}
  best:   {op: vision.Nms, with: {boxes: $all}}
  # From the model's square to the frame's own pixels.
  boxes:  {op: vision.MapBack, with: {boxes: $best, transform: $square.transform}}
  report: {op: io.WriteTable, with: {table: $boxes, path: boxes.csv}}
  drawn:  {op: vision.Draw, with: {image: $read, boxes: $boxes, label: [class, score]}}
  save:   {op: io.WriteVideo, with: {frame: $drawn, path: "{stem}-boxes.mp4"}}
layout:
  read: [0, 0]
  square: [240, 0]
  tensor: [480, 0]
  yolo: [720, 0]
  all: [960, 0]
  best: [1200, 0]
  boxes: [1440, 0]
  report: [1680, 0]
  drawn: [1680, 180]
  save: [1920, 0]
