// Greedy non-maximum suppression within a batch of boxes, a work-item for each picture and class. `order` is by falling
// score, and the batch starts at `first` in it; `limits` is the overlap, then the score. Earlier batches have `taken` some
// of the `most` places, and have `beaten` some of this one's boxes. Unused places in `chosen` are -1.
#include "suppress_overlap.cl"
kernel void KERNEL(global int *chosen, global int *totals, global uchar *unfinished, global const float *boxes,
                   global const float *scores, global const int *order, global const float *groups,
                   global const float *limits, global const int *first, global const int *taken,
                   global const uchar *beaten, int items, int classes, int count, int most, int batch) {
    int row = get_global_id(0);
    if (row >= items) return;
    boxes += row / classes * count * 4, scores += row * count, order += row * count;
    chosen += row * batch, beaten += row * batch;
    int found = 0, room = most - taken[row], start = *first, place = start;
    for (; place < LESSER(start + batch, count) && found < room && !(scores[order[place]] <= limits[1]); place++) {
        bool apart = !beaten[place - start] && !isnan(scores[order[place]]);
        for (int earlier = 0; earlier < found && apart; earlier++)
            apart = !KERNEL_clash(boxes, groups, order[place], chosen[earlier], limits[0]);
        if (apart) chosen[found++] = order[place];
    }
    totals[row] = taken[row] + found;
    unfinished[row] = place < count && found < room && !(scores[order[place]] <= limits[1]);
    for (; found < batch; found++) chosen[found] = -1;
}
