version: 1
name: imported
opset: 17
inputs:
  x: {type: tensor, dtype: float32, shape: [null, null, null, null]}
nodes:
  weights: {op: io.ReadTensor, with: {path: imported.weights.npz}}
  conv:
    op: Conv
    with:
      X: $x
      W: $weights.conv.weight
      B: [-1.1281145, -1.8360173, 0.35540822, -1.1330711, -0.048638664, 2.3653944, 0.9552433, -0.83228785]
      pads: [1, 1, 1, 1]
  relu: {op: Relu, with: {X: $conv}}
  global_average_pool: {op: GlobalAveragePool, with: {X: $relu}}
  flatten: {op: Flatten, with: {input: $global_average_pool}}
  cast: {op: Cast, with: {input: $weights.fc.weight, to: float32}}
  matmul: {op: MatMul, with: {A: $flatten, B: $cast}}
  softmax: {op: Softmax, with: {input: $matmul}}
outputs:
  scores: $softmax
