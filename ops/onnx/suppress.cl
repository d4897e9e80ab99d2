// Greedy non-maximum suppression, a work-item for each picture and class. Boxes are two low corners, then two high
// ones; `order` is by falling score; `limits` is the overlap, then the score. Unused places in `kept` are -1.
// Boxes suppress only those of their own group.
kernel void KERNEL(global int *kept, global const float *boxes, global const float *scores, global const int *order,
                   global const float *groups, global const float *limits,
                   int items, int classes, int count, int most) {
    int item = get_global_id(0);
    if (item >= items) return;
    boxes += item / classes * count * 4, scores += item * count, order += item * count, kept += item * most;
    int taken = 0;
    for (int place = 0; place < count && taken < most; place++) {
        if (scores[order[place]] <= limits[1]) break;
        global const float *a = boxes + order[place] * 4;
        bool apart = !isnan(scores[order[place]]);
        for (int earlier = 0; earlier < taken && apart; earlier++) {
            global const float *b = boxes + kept[earlier] * 4;
            float height = LESSER(a[2], b[2]) + LESSER(-a[0], -b[0]), width = LESSER(a[3], b[3]) + LESSER(-a[1], -b[1]);
            float both = height * width, either = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - both;
            apart = !(height > 0 && width > 0 && both / either > limits[0])
                    || groups[order[place]] != groups[kept[earlier]];
        }
        if (apart) kept[taken++] = order[place];
    }
    for (; taken < most; taken++) kept[taken] = -1;
}
