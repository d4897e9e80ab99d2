version: 1
name: Read text
description: Find and read the lines of text in each photo, with your PP-OCR models.
inputs:
  photo:      {type: path, help: "A file, a folder or a glob"}
  detector:   {type: path, help: "A PP-OCR detection model, as .onnx"}
  recogniser: {type: path, help: "A PP-OCR recognition model, as .onnx, with its alphabet in its metadata"}
nodes:
  read:   {op: io.ReadImage, with: {path: $photo, mode: rgb}}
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
      # Widths that are multiples of 64 leave few shapes to plan for.
      strip:  {op: image.Warp, with: {image: $photo, box: $box, height: 48, multiple: 64, method: cubic, border: edge}}
      tensor: {op: image.ToTensor, with: {image: $strip, mean: 0.5, std: 0.5}}
      scores: {op: onnx.Model, with: {path: $model}, args: [$tensor]}
      words:  {op: text.CtcDecode, with: {scores: $scores, path: $model}}
    outputs: {text: $words.text, score: $words.score}
layout:
  read: [0, 0]
  bgr: [240, 0]
  sized: [480, 0]
  tensor: [720, 0]
  find: [960, 0]
  found: [1200, 0]
  boxes: [1440, 0]
  lines: [1680, 0]
  rows: [1920, 0]
  sure: [2160, 0]
  report: [2400, 0]
  drawn: [2400, 180]
  save: [2640, 0]
