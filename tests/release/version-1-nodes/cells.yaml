# A stack to measured cells, by each of the ops that segment.
version: 1
nodes:
  read:    {op: io.ReadStack, with: {path: cells.tif, pixel_size: 0.5}}
  stain:   {op: image.Channel, with: {image: $read, index: 0}}
  flat:    {op: image.Project, with: {stack: $stain, method: max}}
  even:    {op: image.FlatField, with: {image: $flat, sigma: 4}}
  local:   {op: image.Clahe, with: {image: $flat, limit: 2, tiles: 2}}
  levels:  {op: image.Normalize, with: {image: $flat, low: 1, high: 99}}
  dark:    {op: image.Invert, with: {image: $flat}}
  merged:  {op: image.Merge, with: {images: [$even, $local, $levels, $dark]}}
  mask:    {op: image.InRange, with: {image: $flat, low: 100}}
  depth:   {op: image.Distance, with: {mask: $mask}}
  peaks:   {op: image.Peaks, with: {image: $depth, min_distance: 4}}
  basin:   {op: math.Expression, with: {expression: "-depth"}, args: {depth: $depth}}
  flooded: {op: image.Watershed, with: {image: $basin, markers: $peaks, mask: $mask}}
  split:   {op: image.SplitTouching, with: {mask: $mask, min_distance: 4}}
  inner:   {op: image.ClearBorder, with: {labels: $split}}
  cells:   {op: image.Measure, with: {labels: $inner, image: $flat, extra: [feret, max, std], parents: $flooded}}
  largest: {op: table.Sort, with: {table: $cells, column: area, descending: true, count: 2}}
  kept:    {op: image.KeepLabels, with: {labels: $inner, table: $largest}}
  grown:   {op: image.ExpandLabels, with: {labels: $kept, distance: 2}}
  thin:    {op: image.Skeleton, with: {mask: $mask}}
  edges:   {op: image.Canny, with: {image: $flat, low: 100, high: 200}}
  summary: {op: table.Summarize, with: {table: $cells, columns: [area]}}
outputs:
  merged: $merged
  peaks: $peaks
  cells: $largest
  grown: $grown
  thin: $thin
  edges: $edges
  summary: $summary
  pixel_size: $read.pixel_size
