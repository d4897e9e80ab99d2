// As slab.cl, but one step of the depth at a time, which takes more reads and fewer registers.
ROLLED for (int step = 0; step < SLAB / SLICES; step++) {
    int k = (step / 4 * SLICES + slice) * 4 + step % 4;
    UNROLL for (int n = 0; n < SUMS; n++) {
        $Sum down = ((local $Factor *)shared.slab.left[n / VECTORS * DOWN + y])[k];
        sums[n] += $times(down, $to_sums(shared.slab.right[k][n % VECTORS * ACROSS + x]));
    }
}
