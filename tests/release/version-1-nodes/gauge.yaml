# A part is found, cut out and measured, and its code is read.
version: 1
nodes:
  read:     {op: io.ReadImage, with: {path: part.png, mode: gray, background: 0}}
  template: {op: image.Crop, with: {image: $read, region: {rect: [10, 8, 48, 40]}}}
  found:    {op: vision.Match, with: {image: $read, template: $template}}
  upright:  {op: vision.Align, with: {image: $read, boxes: $found, margin: 2}}
  width:    {op: vision.Caliper, with: {image: $upright, region: {line: [1, 10, 50, 10]}}}
  side:     {op: vision.FitLine, with: {image: $read, region: {line: [20, 13, 48, 15]}, reach: 3}}
  hole:     {op: vision.FitCircle, with: {image: $read, region: {circle: [34, 29, 7]}, reach: 3}}
  inside:   {op: image.Region, with: {like: $read, region: {polygon: [[2.5, 2.5], [30.2, 5.5], [9.5, 40.3]]}}}
  codes:    {op: vision.ReadCodes, with: {image: $read}}
outputs:
  x: $found.x
  y: $found.y
  width: $width
  side_y: $side.y0
  radius: $hole.radius
  inside: $inside
  text: $codes.text
