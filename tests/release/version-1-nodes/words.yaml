# Prompts are continued, and a recording becomes features and a copy.
version: 1
nodes:
  read:   {op: io.ReadText, with: {path: prompts.csv, column: prompt, batch: 2, order: length}}
  tokens: {op: text.Tokenize, with: {text: $read, path: tokenizer.json}}
  more:   {op: text.Generate, with: {path: decoder.onnx, ids: $tokens.input_ids, max_tokens: 4, stop: [5]}}
  text:   {op: text.Detokenize, with: {ids: $more, path: tokenizer.json}}
  kind:   {op: table.Lookup, with: {indices: $read.line, path: prompts.csv, column: kind}}
  save:   {op: io.WriteText, with: {text: $text, path: continued.txt}}
  sound:  {op: io.ReadAudio, with: {path: noise.wav}}
  mel:    {op: audio.LogMel, with: {audio: $sound, mels: 8, seconds: 0}}
  copy:   {op: io.WriteAudio, with: {audio: $sound, rate: $sound.rate, path: copy.wav}}
outputs:
  text: $text
  kind: $kind
  mel: $mel
