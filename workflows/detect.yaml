version: 1
name: Detect
description: Run your YOLO model on a video, and write its boxes, masks or points to a video and a CSV file.
inputs:
  video: {type: path, default: data/belt.mp4, help: "A file, a folder, a glob, camera:0 or a stream's address"}
  model: {type: path, help: "A YOLO export as .onnx: detection, segmentation, pose or oriented boxes"}
  size:  {type: int, default: 640, min: 1, help: "The side of the square that the model takes"}
  score: {type: float, default: 0.25, min: 0, max: 1, help: "The lowest score that is kept"}
  format: {type: text, default: auto, choices: [auto, v8, v5, v10], help: "The layout of the model's output"}
  task:  {type: text, default: auto, choices: [auto, detect, segment, pose, obb], help: "For a model with no metadata"}
  iou:   {type: float, default: 0.45, min: 0, max: 1, help: "Of two boxes that overlap more, the weaker is dropped"}
nodes:
  read:   {op: io.ReadVideo, with: {path: $video}}
  square: {op: image.Letterbox, with: {image: $read, width: $size}}
  tensor: {op: image.ToTensor, with: {image: $square}}
  yolo:   {op: onnx.Model, with: {path: $model}, args: [$tensor]}
  all:    {op: vision.DecodeBoxes, with: {tensor: $yolo, score: $score, format: $format, task: $task}}
  best:   {op: vision.Nms, with: {boxes: $all, iou: $iou, rotated: gaussian}}
  # From the model's square to the frame's own pixels.
  boxes:  {op: vision.MapBack, with: {boxes: $best, transform: $square.transform}}
  report: {op: io.WriteTable, with: {table: $boxes, path: boxes.csv, without: mask}}
  drawn:  {op: vision.Draw, with: {image: $read, boxes: $boxes, label: [class, score]}}
  save:   {op: io.WriteVideo, with: {frame: $drawn, path: "{stem}-boxes.mp4"}}
layout:
  read: [0, 0]
  square: [260, 0]
  tensor: [520, 0]
  yolo: [780, 0]
  all: [0, 320]
  best: [260, 320]
  boxes: [520, 320]
  report: [780, 320]
  drawn: [780, 460]
  save: [0, 810]
