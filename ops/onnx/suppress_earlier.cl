// Whether each box of a batch is suppressed by a part, `span` long, of those kept from earlier batches. See suppress.cl.
#include "suppress_overlap.cl"
kernel void KERNEL(global uchar *beaten, global const float *boxes, global const float *scores, global const int *order,
                   global const float *groups, global const float *limits, global const int *first,
                   global const int *taken, global const int *kept, int items, int classes, int count, int most,
                   int batch, int parts, int span) {
    int item = get_global_id(0);
    if (item >= items) return;
    int row = item / parts / batch, place = *first + item / parts % batch, start = item % parts * span;
    boxes += row / classes * count * 4, scores += row * count, order += row * count, kept += row * most;
    bool clashes = false;
    if (place < count && taken[row] < most && !(scores[order[place]] <= limits[1]))
        for (int earlier = start, end = LESSER(start + span, taken[row]); earlier < end && !clashes; earlier++)
            clashes = KERNEL_clash(boxes, groups, order[place], kept[earlier], limits[0]);
    beaten[item] = clashes;
}
