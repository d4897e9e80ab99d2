version: 1
name: Upscale
description: Run your image-to-image model on photos of any size, a tile at a time.
inputs:
  photo:   {type: path, default: data/parts.png, help: "A file, a folder or a glob"}
  model:   {type: path, help: "An .onnx model from NCHW RGB between 0 and 1 to the same, a whole multiple larger"}
  tile:    {type: int, default: 256, min: 1, help: "Smaller tiles need less memory"}
  overlap: {type: int, default: 16, min: 0, help: "No seam shows once this is as far as the model sees"}
nodes:
  read:   {op: io.ReadImage, with: {path: $photo, mode: rgb, background: 1}}
  larger: {op: flow.Tiled, with: {body: piece, image: $read, size: $tile, overlap: $overlap}, args: {model: $model}}
  save:   {op: io.WriteImage, with: {image: $larger, path: "{stem}-large.png"}}
outputs:
  image: $larger
subflows:
  # Converting inside the body keeps the whole picture in bytes, and only a tile in floats.
  piece:
    inputs: {tile: {type: tensor}, model: {type: path}}
    nodes:
      tensor: {op: image.ToTensor, with: {image: $tile}}
      net:    {op: onnx.Model, with: {path: $model}, args: [$tensor]}
      image:  {op: image.FromTensor, with: {tensor: $net}}
    outputs: {image: $image}
layout:
  read: [0, 0]
  larger: [260, 0]
  save: [520, 0]
