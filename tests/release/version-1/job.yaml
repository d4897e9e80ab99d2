# A folder of pictures to pictures, a table and a tensor, with state and a check.
version: 1
inputs:
  photo: {type: path, default: pictures}
nodes:
  read:    {op: io.ReadImage, with: {path: $photo, mode: rgb}}
  large:   {op: image.Resize, with: {image: $read, scale: 2, method: nearest}}
  gray:    {op: image.Gray, with: {image: $large}}
  soft:    {op: image.GaussianBlur, with: {image: $gray, sigma: 0.5}}
  bright:  {op: image.Threshold, with: {image: $soft, value: 100}}
  labels:  {op: image.Label, with: {mask: $bright}}
  regions: {op: image.Measure, with: {labels: $labels}}
  parts:   {op: table.Filter, with: {table: $regions, column: area, min: 20}}
  before:  {op: flow.Previous, with: {value: $labels.count, initial: 0}}
  few:     {op: Less, with: {A: $labels.count, B: 3}}
  verdict: {op: flow.Check, with: {condition: $few, message: too many}}
  rows:    {op: table.Make, with: {columns: {area: $parts.area, x: $parts.x, before: $before, passed: $verdict}}}
  report:  {op: io.WriteTable, with: {table: $rows, path: parts.csv}}
  counts:  {op: io.WriteTensor, with: {tensor: $labels.count, path: counts.npy}}
  save:    {op: io.WriteImage, with: {image: $bright, path: "masks/{index:02}-{stem}.png", when: $few}}
