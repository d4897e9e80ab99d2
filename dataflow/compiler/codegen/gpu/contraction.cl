// The body of matmul and convolution (an implicit GEMM) on a GPU. A group computes a tile, and each of its members a
// few blocks of 4 × 4 sums in registers. Slabs of A and B pass through local memory, and the next is on its way into
// registers while one is multiplied.
enum { ACROSS = $ACROSS, DOWN = $DOWN, ROWS = $ROWS, VECTORS = $VECTORS, SLAB = $SLAB, GROUP = ACROSS * DOWN };
enum { HEIGHT = DOWN * ROWS, WIDTH = ACROSS * VECTORS, LEFTS = HEIGHT * SLAB / 4, RIGHTS = WIDTH * SLAB };
enum { LEFT_LOADS = (LEFTS + GROUP - 1) / GROUP, RIGHT_LOADS = (RIGHTS + GROUP - 1) / GROUP };
local ${Sum}4 left_slab[SLAB][HEIGHT / 4 + 1];  // the odd width spreads a column over the memory banks
local ${Sum}4 right_slab[RIGHTS];
int member = get_local_id(0), x = member % ACROSS, y = member / ACROSS;
int first_row = strip % strips * HEIGHT, starts[LEFT_LOADS];
${Sum}4 lefts[LEFT_LOADS], rights[RIGHT_LOADS], sums[ROWS * VECTORS];
UNROLL for (int n = 0; n < LEFT_LOADS; n++) {
    int row = first_row + LESSER((member + n * GROUP) / (SLAB / 4), $rows - 1 - first_row);
    $start_of_row
}
UNROLL for (int n = 0; n < ROWS * VECTORS; n++) sums[n] = 0;
for (int slab = 0; slab - SLAB < $depth; slab += SLAB) {
    int first = slab + member % (SLAB / 4) * 4, steps[4];
    UNROLL for (int j = 0; j < 4; j++) {
        int k = LESSER(first + j, $depth - 1);
        if (j == 0 || !$in_fours) {
            $step_along_row
        }
    }
    UNROLL for (int n = 0; n < LEFT_LOADS; n++) {
        lefts[n] = 0;
        if ($in_fours && first < $depth) lefts[n] = $four_lefts;
        if (!$in_fours && first < $depth) lefts[n] = (${Sum}4)($lefts);
    }
    UNROLL for (int n = 0; n < RIGHT_LOADS; n++) {
        int place = slab * WIDTH + member + n * GROUP;
        rights[n] = 0;
        if (place < $depth * WIDTH) rights[n] = $four_rights;
    }
    for (int i = 0; slab && i < SLAB; i++) {
        ${Sum}4 across[VECTORS];
        UNROLL for (int c = 0; c < VECTORS; c++) across[c] = right_slab[i * WIDTH + c * ACROSS + x];
        UNROLL for (int r = 0; r < ROWS; r += 4) {
            ${Sum}4 down = left_slab[i][r / 4 * DOWN + y];
            UNROLL for (int c = 0; c < VECTORS; c++) {
                sums[r * VECTORS + c] += $times(down.x, across[c]);
                sums[(r + 1) * VECTORS + c] += $times(down.y, across[c]);
                sums[(r + 2) * VECTORS + c] += $times(down.z, across[c]);
                sums[(r + 3) * VECTORS + c] += $times(down.w, across[c]);
            }
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int n = 0; n < LEFT_LOADS; n++) {
        int place = member + n * GROUP, i = place % (SLAB / 4) * 4, r = place / (SLAB / 4);
        if (place < LEFTS) {
            ((local $Sum *)left_slab[i])[r] = lefts[n].x, ((local $Sum *)left_slab[i + 1])[r] = lefts[n].y;
            ((local $Sum *)left_slab[i + 2])[r] = lefts[n].z, ((local $Sum *)left_slab[i + 3])[r] = lefts[n].w;
        }
    }
    UNROLL for (int n = 0; n < RIGHT_LOADS; n++)
        if (member + n * GROUP < RIGHTS) right_slab[member + n * GROUP] = rights[n];
    barrier(CLK_LOCAL_MEM_FENCE);
}
$Sum results[ROWS * VECTORS * 4];  // a copy, since indexing `sums` by a variable would take it out of the registers
UNROLL for (int n = 0; n < ROWS * VECTORS; n++) vstore4(sums[n], n, results);
for (int r = 0; r < ROWS; r++) {
    int row = first_row + (r / 4 * DOWN + y) * 4 + r % 4;
    for (int c = 0; c < VECTORS * 4 && row < $rows; c++) {
        int column = (panel * WIDTH + c / 4 * ACROSS + x) * 4 + c % 4;
        if (column < $columns) {
            $store
        }
    }
}
