# Every key of the format, and each kind of reference and literal.
version: 1
name: Language
description: Arithmetic that is easy to check.
device: [gpu, cpu]
precision: float32
mode: task
opset: 29
plugins: [plugin.py]
inputs:
  x:     {type: tensor, dtype: float32, shape: [rows, 2], default: [[1, -2], [3, 4]], help: Any numbers}
  extra: {type: tensor, optional: true}
  gain:  &number {type: float, default: "2.5", min: 0, max: 1e1}
  turns: {<<: *number, type: int, default: 6}
  flip:  {type: bool, default: true}
  word:  {type: text, default: no, choices: [no, "$$5"]}
nodes:
  scaled:  {op: mul, with: {a: $x, B: $gain}, device: auto, precision: float32}
  skipped: {op: Neg, with: {X: $scaled}, bypass: true}
  halves:  {op: Split, with: {input: $skipped, axis: 1, num_outputs: 2}, outputs: 2, after: [scaled]}
  joined:  {op: Concat, with: {inputs: [$halves.1, $halves.0, {dtype: float32, shape: [2, 1], values: 7}], axis: 1}}
  clipped: {op: Clip, with: {input: $joined, min: null, max: 8}}
  chosen:  {op: If, with: {cond: $flip, then_branch: negate, else_branch: leave}, args: {v: $clipped.output}}
  doubled: {op: Loop, with: {M: $turns, v_initial: [$x], body: double}}
  old:     {op: flow.Subflow, with: {body: opset11}, args: [$x]}
  given:   {op: OptionalHasElement, with: {input: $extra}}
  cubed:
    op: opencl.Kernel
    with:
      outputs: {y: {like: $x}}
      global_size: [4]
      source: |
        kernel void cube(global const float *x, global float *y) {
            int i = get_global_id(0);
            y[i] = x[i] * x[i] * x[i];
        }
    args: {x: $x}
  own:     {op: kept.Twice, with: {x: $x}}
  letters: {op: kept.Letters, with: {text: $word}}
outputs: {chosen: $chosen, doubled: $doubled, old: $old, given: $given, cubed: $cubed, own: $own, letters: $letters}
subflows:
  negate: {inputs: {v: {type: tensor}}, nodes: {n: {op: Neg, with: {X: $v}}}, outputs: {r: $n}}
  leave:  {inputs: {v: {type: tensor}}, outputs: {r: $v}}
  double:
    inputs: {turn: {type: tensor}, again: {type: tensor}, v: {type: tensor}}
    nodes: {n: {op: Add, with: {A: $v, B: $v}}}
    outputs: {again: $again, v: $n}
  opset11:
    opset: 11
    inputs: {v: {type: tensor}}
    nodes: {n: {op: ReduceSum, with: {data: $v, axes: [1], keepdims: 0}}}
    outputs: {r: $n}
layout:
  scaled: [0, 0]
  remark: {note: A note, at: [0, 200]}
