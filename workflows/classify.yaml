version: 1
name: Classify
description: Write the five likeliest ImageNet classes of each photo to a CSV file.
inputs:
  photo: {type: path, default: data/parts.png, help: "A file, a folder or a glob"}
  names: {type: path, default: "hf://microsoft/resnet-50/config.json", help: "A line for each class, or JSON"}
nodes:
  read:    {op: io.ReadImage, with: {path: $photo, mode: rgb, background: 1}}
  small:   {op: image.Resize, with: {image: $read, short_side: 236, method: area}}
  centre:  {op: image.Crop, with: {image: $small, width: 224, height: 224}}
  tensor:  {op: image.ToTensor, with: {image: $centre, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}}
  weights: {op: io.ReadTensor, with: {path: "hf://timm/resnet18.a1_in1k/model.safetensors"}}
  # For your own classifier:  {op: onnx.Model, with: {path: model.onnx}, args: [$tensor]}
  network: {op: flow.Subflow, with: {body: resnet18}, args: {x: $tensor, w: $weights}}
  logits:  {op: Reshape, with: {data: $network, shape: [-1]}}
  chances: {op: Softmax, with: {input: $logits}}
  best:    {op: TopK, with: {X: $chances, K: [5]}}
  named:   {op: table.Lookup, with: {indices: $best.Indices, path: $names}}
  rows:    {op: table.Make, with: {columns: {rank: [1, 2, 3, 4, 5], name: $named, score: $best.Values}}}
  save:    {op: io.WriteTable, with: {table: $rows, path: classes.csv}}
outputs:
  classes: $best.Indices
subflows:
  # ResNet-18. Each subflow is handed the part of the weights that it needs.
  resnet18:
    inputs: {x: {type: tensor}, w: {type: bundle}}
    nodes:
      stem:   {op: Conv, with: {X: $x, W: $w.conv1.weight, strides: [2, 2], pads: [3, 3, 3, 3]}}
      norm:   {op: flow.Subflow, with: {body: norm}, args: [$stem, $w.bn1]}
      relu:   {op: Relu, with: {X: $norm}}
      pool:   {op: MaxPool, with: {X: $relu, kernel_shape: [3, 3], strides: [2, 2], pads: [1, 1, 1, 1]}}
      block1: {op: flow.Subflow, with: {body: block}, args: [$pool, $pool, $w.layer1.0]}
      block2: {op: flow.Subflow, with: {body: block}, args: [$block1, $block1, $w.layer1.1]}
      stage2: {op: flow.Subflow, with: {body: stage}, args: [$block2, $w.layer2]}
      stage3: {op: flow.Subflow, with: {body: stage}, args: [$stage2, $w.layer3]}
      stage4: {op: flow.Subflow, with: {body: stage}, args: [$stage3, $w.layer4]}
      mean:   {op: ReduceMean, with: {data: $stage4, axes: [2, 3], keepdims: 0}}
      logits: {op: Gemm, with: {A: $mean, B: $w.fc.weight, C: $w.fc.bias, transB: 1}}
    outputs: {logits: $logits}
  # Two blocks, of which the first halves the picture.
  stage:
    inputs: {x: {type: tensor}, w: {type: bundle}}
    nodes:
      halved: {op: Conv, with: {X: $x, W: $w.0.downsample.0.weight, strides: [2, 2]}}
      skip:   {op: flow.Subflow, with: {body: norm}, args: [$halved, $w.0.downsample.1]}
      first:  {op: flow.Subflow, with: {body: block}, args: [$x, $skip, $w.0, 2]}
      second: {op: flow.Subflow, with: {body: block}, args: [$first, $first, $w.1]}
    outputs: {y: $second}
  block:
    inputs: {x: {type: tensor}, skip: {type: tensor}, w: {type: bundle}, stride: {type: int, default: 1}}
    nodes:
      conv1: {op: Conv, with: {X: $x, W: $w.conv1.weight, strides: [$stride, $stride], pads: [1, 1, 1, 1]}}
      norm1: {op: flow.Subflow, with: {body: norm}, args: [$conv1, $w.bn1]}
      relu1: {op: Relu, with: {X: $norm1}}
      conv2: {op: Conv, with: {X: $relu1, W: $w.conv2.weight, pads: [1, 1, 1, 1]}}
      norm2: {op: flow.Subflow, with: {body: norm}, args: [$conv2, $w.bn2]}
      sum:   {op: Add, with: {A: $norm2, B: $skip}}
      relu2: {op: Relu, with: {X: $sum}}
    outputs: {y: $relu2}
  norm:
    inputs: {x: {type: tensor}, w: {type: bundle}}
    nodes:
      norm:
        op: BatchNormalization
        with: {X: $x, scale: $w.weight, B: $w.bias, input_mean: $w.running_mean, input_var: $w.running_var}
    outputs: {y: $norm}
layout:
  read: [0, 0]
  small: [260, 0]
  centre: [520, 0]
  tensor: [780, 0]
  weights: [780, 240]
  network: [0, 400]
  logits: [260, 400]
  chances: [520, 400]
  best: [780, 400]
  named: [0, 620]
  rows: [260, 620]
  save: [520, 620]
