version: 1
name: Embed
description: Turn each line of text into a MiniLM vector of length 1, as the rows of embeddings.npy.
inputs:
  text:   {type: path, default: data/lines.txt, help: "A txt, csv or jsonl file"}
  column: {type: text, default: text, help: "For csv and jsonl"}
  batch:  {type: int, default: 16, min: 1, help: "Lines at a time"}
nodes:
  read:    {op: io.ReadText, with: {path: $text, column: $column, batch: $batch}}
  tokens:  {op: text.Tokenize, with: {text: $read, path: "hf://Xenova/all-MiniLM-L6-v2/tokenizer.json"}}
  model:
    op: onnx.Model
    with: {path: "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"}
    args: [$tokens.input_ids, $tokens.attention_mask, $tokens.token_type_ids]
  # Once scaled to length 1, the sum over a line's real tokens is the same as their mean.
  real:    {op: Cast, with: {input: $tokens.attention_mask, to: float32}}
  pooled:  {op: Einsum, with: {Inputs: [$model, $real], equation: "ltf,lt->lf"}}
  vectors: {op: LpNormalization, with: {input: $pooled}}
  save:    {op: io.WriteTensor, with: {tensor: $vectors, path: embeddings.npy}}
outputs:
  vectors: $vectors
layout:
  read: [0, 0]
  tokens: [260, 0]
  model: [520, 0]
  real: [520, 180]
  pooled: [780, 0]
  vectors: [0, 360]
  save: [260, 360]
