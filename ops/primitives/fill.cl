// Fill a buffer with one value, or copy one. A work-item takes `span` elements.
kernel void KERNEL(global $T *restrict target, global const $T *source, int items, int span, int size) {
    int item = get_global_id(0);
    if (item >= items) return;
    for (int i = item * span, end = i + LESSER(span, size - i); i < end; i++) target[i] = $value;
}
