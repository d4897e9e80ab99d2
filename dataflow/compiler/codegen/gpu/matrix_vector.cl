// One row of A × B on a GPU, where reading B is all the work. A group takes a few columns of a panel. Its members
// share out the depth in runs, and then add up their sums in a tree.
enum { ACROSS = $ACROSS, DOWN = $DOWN, WIDTH = $WIDTH, RUN = 8 };
local ${Sum}4 sums[DOWN * ACROSS];
int member = get_local_id(0), across = strip % (WIDTH / ACROSS) * ACROSS + member % ACROSS;
${Sum}4 sum = 0;
for (int first = member / ACROSS * RUN; first < $depth; first += DOWN * RUN) {
    UNROLL for (int step = 0; step < RUN; step++) {
        int k = first + step, place = k * WIDTH + across;
        if (k < $depth) {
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
for (int c = 0; c < 4 && member < ACROSS; c++) {
    int column = (panel * WIDTH + across) * 4 + c;
    if (column < $columns) {
        $store
    }
}
