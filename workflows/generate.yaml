version: 1
name: Generate
description: Continue each line of a text file with a language model, and write what it adds.
inputs:
  model:       {type: path, help: "A decoder's ONNX file, such as ONNX Runtime's model builder makes"}
  tokenizer:   {type: path, help: "Its tokenizer.json"}
  prompts:     {type: path, default: data/prompts.txt, help: "A prompt on each line"}
  stop:        {type: int, default: 2, help: "The token that ends a text"}
  max_tokens:  {type: int, default: 64, min: 1}
  temperature: {type: float, default: 0.0, min: 0, max: 2, help: "0 takes the likeliest token"}
nodes:
  read:   {op: io.ReadText, with: {path: $prompts}}
  tokens: {op: text.Tokenize, with: {text: $read, path: $tokenizer}}
  more:
    op: text.Generate
    with:
      path: $model
      ids: $tokens.input_ids
      stop: [$stop]
      max_tokens: $max_tokens
      temperature: $temperature
      top_p: 0.9
      tokenizer: $tokenizer
  words:  {op: text.Detokenize, with: {ids: $more, path: $tokenizer}}
  rows:   {op: table.Make, with: {columns: {prompt: $read, text: $words}}}
  save:   {op: io.WriteTable, with: {table: $rows, path: generated.jsonl}}
outputs:
  text: $words
layout:
  read: [0, 0]
  tokens: [260, 0]
  more: [520, 0]
  words: [0, 360]
  rows: [260, 360]
  save: [520, 360]
