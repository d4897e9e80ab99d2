version: 1
name: Transcribe
description: Write what is said in each recording to a text file, with Whisper.
inputs:
  sound:    {type: path, help: "A recording or a video, a folder or a glob"}
  language: {type: int, default: 50259, help: "Whisper's token for it: English is 50259, German 50261, French 50265"}
nodes:
  # Whisper hears 30 s at a time. Each piece ends at a pause, and is a line of the file.
  read:    {op: io.ReadAudio, with: {path: $sound, rate: 16000, seconds: 30, leeway: 5}}
  mels:    {op: audio.LogMel, with: {audio: $read}}
  encoder: {op: onnx.Model, with: {path: "hf://Xenova/whisper-tiny/onnx/encoder_model.onnx"}, args: [$mels]}
  tokens:
    op: text.Generate
    with:
      path: "hf://Xenova/whisper-tiny/onnx/decoder_model_merged.onnx"
      ids: [50258, $language, 50359, 50363]  # start, language, transcribe, no timestamps
      max_tokens: 444
      config: "hf://Xenova/whisper-tiny/generation_config.json"
      tokenizer: "hf://Xenova/whisper-tiny/tokenizer.json"
    args: {encoder_hidden_states: $encoder}
  words:   {op: text.Detokenize, with: {ids: $tokens, path: "hf://Xenova/whisper-tiny/tokenizer.json"}}
  save:    {op: io.WriteText, with: {text: $words, path: "{stem}.txt", strip: true}}
outputs:
  text: $words
layout:
  read: [0, 0]
  mels: [260, 0]
  encoder: [520, 0]
  tokens: [0, 300]
  words: [260, 300]
  save: [520, 300]
