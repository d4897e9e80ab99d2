// Give every other pixel its root's number, and the background 0. A work-item takes `span` pixels.
kernel void KERNEL(global int *labels, global const int *parents, global const int *ends,
                   int items, int span, int size) {
    int item = get_global_id(0);
    if (item >= items) return;
    int known = -1, label = 0;
    for (int i = item * span, end = i + LESSER(span, size - i); i < end; i++) {
        int root = parents[i];
        if (root == i) continue;
        if (root != known) {
            known = root;
            while (root >= 0 && parents[root] != root) root = parents[root];
            label = root < 0 ? 0 : labels[root];
        }
        labels[i] = label;
    }
}
