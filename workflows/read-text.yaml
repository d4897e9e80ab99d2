version: 1
name: Read text
description: Find and read the lines of text in each photo, with your PP-OCR models.
inputs:
  photo:      {type: path, help: "A file, a folder or a glob"}
  detector:   {type: path, help: "A PP-OCR detection model, as .onnx"}
  recogniser: {type: path, help: "A PP-OCR recognition model, as .onnx, with its alphabet in its metadata"}
nodes:
  read:   {op: io.ReadImage, with: {path: $photo, mode: rgb, background: 1}}
  # The models were trained on BGR, and the detector takes multiples of 32.
  bgr:    {op: image.Color, with: {image: $read, to: bgr}}
  sized:  {op: image.Resize, with: {image: $bgr, short_side: 736, multiple: 32}}
  tensor: {op: image.ToTensor, with: {image: $sized, mean: 0.5, std: 0.5}}
  find:   {op: onnx.Model, with: {path: $detector}, args: [$tensor]}
  found:  {op: vision.TextBoxes, with: {tensor: $find}}
  boxes:  {op: vision.MapBack, with: {boxes: $found, resized: $sized, image: $read}}
  lines:  {op: flow.ForEach, with: {body: line, over: $boxes}, args: {photo: $bgr, model: $recogniser}}
  rows:   {op: table.Make, with: {table: $boxes, columns: {text: $lines.text, score: $lines.score}}}
  sure:   {op: table.Filter, with: {table: $rows, column: score, min: 0.5}}
  report: {op: io.WriteTable, with: {table: $sure, path: text.csv}}
  drawn:  {op: vision.Draw, with: {image: $read, boxes: $sure}}
  save:   {op: io.WriteImage, with: {image: $drawn, path: "{stem}-text.png"}}
subflows:
  line:
    inputs: {box: {type: table}, photo: {type: tensor}, model: {type: path}}
    nodes:
      # The recogniser reads a column of features for each 8 pixels.
      strip:  {op: image.Warp, with: {image: $photo, box: $box, height: 48, multiple: 8, method: cubic, border: edge}}
      tensor: {op: image.ToTensor, with: {image: $strip, mean: 0.5, std: 0.5}}
      scores: {op: onnx.Model, with: {path: $model}, args: [$tensor]}
      words:  {op: text.CtcDecode, with: {scores: $scores, path: $model}}
    outputs: {text: $words.text, score: $words.score}
layout:
  read: [0, 0]
  bgr: [260, 0]
  sized: [520, 0]
  tensor: [780, 0]
  find: [0, 340]
  found: [260, 340]
  boxes: [520, 340]
  lines: [780, 340]
  rows: [0, 580]
  sure: [260, 580]
  report: [520, 580]
  drawn: [520, 720]
  save: [780, 580]
