// Give every other pixel its root's number, and the background 0. A work-item takes `span` pixels, a run at a time.
#include "label_runs.cl"
kernel void KERNEL(global int *labels, global const int *parents, global const int *ends,
                   int items, int span, int size) {
    int item = get_global_id(0);
    if (item >= items) return;
    for (int i = item * span, end = i + LESSER(span, size - i); i < end;) {
        int root = parents[i], stop = KERNEL_past(parents, i + 1, end, root);
        i += root == i;
        while (root >= 0 && parents[root] != root) root = parents[root];
        for (int label = root < 0 ? 0 : labels[root]; i < stop; i++) labels[i] = label;
    }
}
