version: 1
name: Search
description: Find the lines of a text that are nearest in meaning to a question. The embed example makes their vectors.
inputs:
  question: {type: text, default: "Why did the machine stop?"}
  text:     {type: path, default: data/lines.txt, help: "The file that embed was given"}
  vectors:  {type: path, default: data/lines.npy, help: "Its embeddings.npy"}
  column:   {type: text, default: text, help: "For csv and jsonl"}
  count:    {type: int, default: 3, min: 1}
nodes:
  tokens: {op: text.Tokenize, with: {text: $question, path: "hf://Xenova/all-MiniLM-L6-v2/tokenizer.json"}}
  model:
    op: onnx.Model
    with: {path: "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"}
    args: [$tokens.input_ids, $tokens.attention_mask, $tokens.token_type_ids]
  pooled: {op: ReduceSum, with: {data: $model, axes: [0, 1], keepdims: 0}}
  wanted: {op: LpNormalization, with: {input: $pooled}}
  known:  {op: io.ReadTensor, with: {path: $vectors}}
  scores: {op: MatMul, with: {A: $known, B: $wanted}}
  lines:  {op: io.ReadText, with: {path: $text, column: $column, batch: 1048576}}
  rows:   {op: table.Make, with: {columns: {line: $lines.line, score: $scores}}}
  best:   {op: table.Sort, with: {table: $rows, column: score, descending: true, count: $count}}
  words:  {op: table.Lookup, with: {indices: $best.line, path: $text, column: $column}}
  found:  {op: table.Make, with: {table: $best, columns: {text: $words}}}
  save:   {op: io.WriteTable, with: {table: $found, path: found.csv}}
outputs:
  lines: $best.line
layout:
  tokens: [0, 0]
  model: [260, 0]
  pooled: [520, 0]
  wanted: [780, 0]
  known: [0, 260]
  scores: [260, 260]
  lines: [520, 260]
  rows: [780, 260]
  best: [0, 520]
  words: [260, 520]
  found: [520, 520]
  save: [780, 520]
