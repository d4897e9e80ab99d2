// The body of matmul and convolution (an implicit GEMM) on a GPU. A group computes a tile, and each of its members a
// block of sums in registers. Slabs of A and B pass through local memory, and where registers allow, the next is on its
// way into them while one is multiplied. WIDTH, PANEL and DEEP count fours of elements.
enum { ACROSS = $ACROSS, DOWN = $DOWN, SLICES = $SLICES, ROWS = $ROWS, VECTORS = $VECTORS, SLAB = $SLAB, PANEL = $PANEL };
enum { GROUP = ACROSS * DOWN * SLICES, HEIGHT = DOWN * ROWS, WIDTH = ACROSS * VECTORS, DEEP = SLAB / 4 };
enum { LEFTS = HEIGHT * DEEP, RIGHTS = SLAB * WIDTH, FOURS = HEIGHT * WIDTH, SUMS = ROWS * VECTORS };
enum { LEFT_LOADS = (LEFTS + GROUP - 1) / GROUP, RIGHT_LOADS = (RIGHTS + GROUP - 1) / GROUP };
local union {
    struct { ${Factor}4 left[HEIGHT][DEEP + 1], right[SLAB][WIDTH]; } slab;  // an odd width spreads rows over the banks
    ${Sum}4 sums[SLICES > 1 ? SLICES * FOURS : 1];
} shared;
int member = get_local_id(0), x = member % ACROSS, y = member / ACROSS % DOWN, slice = member / ACROSS / DOWN;
int first_row = strip % strips * HEIGHT;
int starts[LEFT_LOADS][$PLACES];  // the address in A, and then the place along each padded axis
${Factor}4 lefts[LEFT_LOADS], rights[RIGHT_LOADS];
${Sum}4 sums[SUMS];
UNROLL for (int n = 0; n < LEFT_LOADS; n++) {
    int row = first_row + LESSER((member + n * GROUP) / DEEP, $rows - 1 - first_row);
    $start_of_row
}
UNROLL for (int n = 0; n < SUMS; n++) sums[n] = 0;
for (int slab = 0; slab - SLAB < $depth; slab += SLAB) {
    $multiply_early
    UNROLL for (int n = 0; n < RIGHT_LOADS; n++) {
        int own = member + n * GROUP, k = slab + own / WIDTH;
        rights[n] = 0;
        if (own < RIGHTS && k < $depth) {
            int place = k * PANEL + tile * WIDTH % PANEL + own % WIDTH;
            rights[n] = $to_factors($four_rights);
        }
    }
    $load_lefts
    $multiply_late
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int n = 0; n < LEFT_LOADS; n++) {
        int own = member + n * GROUP;
        if (own < LEFTS) shared.slab.left[own / DEEP][own % DEEP] = lefts[n];
    }
    UNROLL for (int n = 0; n < RIGHT_LOADS; n++) {
        int own = member + n * GROUP;
        if (own < RIGHTS) shared.slab.right[own / WIDTH][own % WIDTH] = rights[n];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
if (SLICES > 1) {
    UNROLL for (int r = 0; r < ROWS; r++) shared.sums[slice * FOURS + (r * DOWN + y) * WIDTH + x] = sums[r];
    barrier(CLK_LOCAL_MEM_FENCE);
}
ROLLED for (int n = 0; n * SLICES < SUMS; n++) {
    int own = SLICES > 1 ? member + n * GROUP : (n / VECTORS * DOWN + y) * WIDTH + n % VECTORS * ACROSS + x;
    int row = first_row + own / WIDTH, first = (tile * WIDTH + own % WIDTH) * 4;
    ${Sum}4 sum = SLICES > 1 ? 0 : sums[0];  // they move up, since a variable index would take them out of the registers
    UNROLL for (int m = 1; m < SUMS; m++) sums[m - 1] = sums[m];
    if (own < FOURS && row < $rows && first < $columns) {
        _Pragma("unroll 4") for (int m = 0; SLICES > 1 && m < SLICES; m++) sum += shared.sums[m * FOURS + own];
        $store
    }
}
