// One row of A × B on a GPU, where reading B is all the work. A group takes a few columns of a panel. Its members
// share out the depth in runs, and then add up their sums in a tree.
enum { ACROSS = $ACROSS, DOWN = $DOWN, PANEL = $PANEL, RUN = $RUN };
local ${Sum}4 sums[DOWN * ACROSS];
int member = get_local_id(0), four = tile * ACROSS + member % ACROSS;
${Sum}4 sum = 0;
for (int start = member / ACROSS * RUN; start < $depth; start += DOWN * RUN) {
    UNROLL for (int step = 0; step < RUN; step++) {
        int k = start + step;
        if (k < $depth) {
            int place = k * PANEL + four % PANEL;
            $multiply
        }
    }
}
sums[member] = sum;
barrier(CLK_LOCAL_MEM_FENCE);
for (int reach = DOWN * ACROSS / 2; reach >= ACROSS; reach /= 2) {
    if (member < reach) sums[member] += sums[member + reach];
    barrier(CLK_LOCAL_MEM_FENCE);
}
int first = four * 4;
if (member < ACROSS && first < $columns) {
    sum = sums[member];
    $store
}
