version: 1
name: Own kernel
description: Darken a photo's corners with a few lines of OpenCL C. A copy of this file needs --allow-code.
inputs:
  photo:    {type: path, default: data/parts.png, help: "A file, a folder or a glob"}
  strength: {type: float, default: 0.8, min: 0, max: 1}
nodes:
  read:   {op: io.ReadImage, with: {path: $photo, mode: rgb, background: 1}}
  floats: {op: image.ToTensor, with: {image: $read, layout: HWC}}
  shade:
    op: opencl.Kernel
    with:
      # The kernel runs once for each element of its first output: row, column and channel.
      outputs: {shaded: {like: $floats}}
      source: |
        kernel void vignette(global const float *image, float strength, global float *shaded) {
            int y = get_global_id(0), height = get_global_size(0);
            int x = get_global_id(1), width = get_global_size(1);
            int i = (y * width + x) * get_global_size(2) + get_global_id(2);
            float across = (2.0f * x + 1) / width - 1, down = (2.0f * y + 1) / height - 1;
            shaded[i] = image[i] * (1 - strength * (across * across + down * down) / 2);
        }
    args: {image: $floats, strength: $strength}
  bytes:  {op: image.FromTensor, with: {tensor: $shade, layout: HWC}}
  save:   {op: io.WriteImage, with: {image: $bytes, path: "{stem}-vignette.png"}}
outputs:
  image: $bytes
layout:
  read: [0, 0]
  floats: [260, 0]
  shade: [520, 0]
  bytes: [780, 0]
  save: [1040, 0]
