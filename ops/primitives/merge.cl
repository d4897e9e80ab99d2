// One level of a merge sort of each row's indices. Sorted runs of `width` are merged in pairs: an element's
// new place is its place in its own run plus the count, found by bisection, of the other run's that precede it.
// A key is `parts` values, compared in order.
kernel void KERNEL(global int *merged, global const $T *keys, global const int *order,
                   int items, int length, int parts, int width, int descending) {
    int item = get_global_id(0);
    if (item >= items) return;
    int place = item % length, row = item - place;
    int own = place / width * width, other = own ^ width;
    int low = 0, high = length - other < width ? length - other : width;
    global const $T *own_key = keys + (row + order[item]) * parts;
    while (low < high) {
        int middle = (low + high) / 2;
        global const $T *rival_key = keys + (row + order[row + other + middle]) * parts;
        bool smaller = false, larger = false;
        for (int part = 0; part < parts && !smaller && !larger; part++) {
            $T key = own_key[part], rival = rival_key[part];
            smaller = rival < key || (key != key && rival == rival);
            larger = key < rival || (rival != rival && key == key);
        }
        bool precedes = smaller || larger ? smaller != descending : other < own;
        if (precedes) low = middle + 1;
        else high = middle;
    }
    merged[row + (own < other ? own : other) + place - own + low] = order[item];
}
