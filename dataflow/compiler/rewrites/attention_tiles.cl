// Attention on a CPU, for a few vectors of queries. Each lane is a query, so the softmax needs no sums across lanes,
// and keys and values are read as scalars, wherever they lie.
typedef float KERNEL_Vector __attribute__((ext_vector_type($WIDTH), aligned(4)));
#if $WIDTH == 16 && defined(__x86_64__)
#define KERNEL_WIDE static __attribute__((noinline, target("avx512f"), min_vector_width(512)))
#else
#define KERNEL_WIDE static __attribute__((noinline))
#endif

// to[r] = to[r] × kept + the sum of matrix[r, i] × from[i]. It may fill a few rows past the last.
KERNEL_WIDE void KERNEL_multiply(
    float *to, const float *kept, const float *from, global const float *matrix,
    int rows, long row_step, int count, long step
) {
    typedef KERNEL_Vector Vector;
    for (int first = 0; first < rows; first += $ROWS) {
        Vector sums[$ROWS][$VECTORS], *own = (Vector *)to + $VECTORS * first;
        global const float *row[$ROWS];
        UNROLL for (int r = 0; r < $ROWS; r++) {
            row[r] = matrix + LESSER(first + r, rows - 1) * row_step;
            UNROLL for (int c = 0; c < $VECTORS; c++)
                sums[r][c] = kept ? own[$VECTORS * r + c] * ((const Vector *)kept)[c] : 0.0f;
        }
        for (long i = 0, place = 0; i < count; i++, place += step) {
            UNROLL for (int r = 0; r < $ROWS; r++)
                UNROLL for (int c = 0; c < $VECTORS; c++)
                    sums[r][c] += row[r][place] * ((const Vector *)from)[$VECTORS * i + c];
        }
        UNROLL for (int r = 0; r < $ROWS; r++)
            UNROLL for (int c = 0; c < $VECTORS; c++) own[$VECTORS * r + c] = sums[r][c];
    }
}

// Masks a block of scores, and makes them powers. `state` has the peaks, the totals, and what is kept of earlier sums.
KERNEL_WIDE void KERNEL_weigh(
    float *scores, float *state, int first, int count, const int *reach, global const float *bias, int by_row, int step
) {
    typedef KERNEL_Vector Vector;
    typedef int Places __attribute__((ext_vector_type($WIDTH), aligned(4)));
    enum { SPAN = $VECTORS * $WIDTH };
    UNROLL for (int c = 0; c < $VECTORS; c++) {
        Vector before = ((Vector *)state)[c], peak = before;
        for (int key = first; key < first + count; key++) {
            Vector *own = (Vector *)scores + $VECTORS * (key - first) + c, score = *own;
            if ($biased) score += by_row ? ((global const Vector *)(bias + key * step))[c] : (Vector)bias[key * step];
            const Places *bounds = (const Places *)reach + c;
            if ($reaches) score = (key >= bounds[0]) & (key < bounds[$VECTORS]) ? score : -INFINITY;
            *own = score;
            peak = score > peak ? score : peak;
        }
        Vector level = peak == -INFINITY ? 0.0f : peak;
        ((Vector *)state)[c] = peak, ((Vector *)state)[2 * $VECTORS + c] = before - level;
        for (int key = 0; key < count; key++) ((Vector *)scores)[$VECTORS * key + c] -= level;
    }
    LOOP(vectorize(assume_safety) vectorize_width($WIDTH) interleave_count(2))
    for (int i = 0; i < count * SPAN; i++) scores[i] = exp_float(scores[i]);
    LOOP(vectorize(assume_safety) vectorize_width($WIDTH))
    for (int i = 2 * SPAN; i < 3 * SPAN; i++) state[i] = exp_float(state[i]);
    UNROLL for (int c = 0; c < $VECTORS; c++) {
        Vector total = ((Vector *)state)[$VECTORS + c] * ((Vector *)state)[2 * $VECTORS + c];
        for (int key = 0; key < count; key++) total += ((Vector *)scores)[$VECTORS * key + c];
        ((Vector *)state)[$VECTORS + c] = total;
    }
}
#undef KERNEL_WIDE

#include "attention_item.cl"
    enum { SPAN = $VECTORS * $WIDTH, BLOCK = 64 / $ROWS * $ROWS };
    float own[$FEATURES * SPAN] __attribute__((aligned(64))), scores[BLOCK * SPAN] __attribute__((aligned(64)));
    float sums[($VALUES + $ROWS) * SPAN] __attribute__((aligned(64))), state[3 * SPAN], factor = *scale;
    int reach[2 * SPAN], first = $reaches ? keys : 0, end = $reaches ? 0 : keys;
    int count = LESSER(SPAN, queries - span * SPAN);
    for (int lane = 0; lane < SPAN; lane++) {
        int query = span * SPAN + LESSER(lane, count - 1);
        global const float *row = q + query * q_row;
        ONE_BY_ONE for (long i = 0; i < $FEATURES; i++) own[i * SPAN + lane] = row[i * q_step] * factor;
        state[lane] = -INFINITY, state[SPAN + lane] = 0.0f;
        if ($reaches) {
            reach[lane] = firsts[query], reach[SPAN + lane] = ends[query];
            first = LESSER(first, firsts[query]), end = ends[query] > end ? ends[query] : end;
        }
    }
    for (int i = 0; i < ($VALUES + $ROWS) * SPAN; i++) sums[i] = 0.0f;
    for (first = first < 0 ? 0 : first, end = LESSER(end, keys); first < end; first += BLOCK) {
        int block = LESSER(BLOCK, end - first);
        KERNEL_multiply(scores, 0, own, k + first * k_row, block, k_row, $FEATURES, k_step);
        KERNEL_weigh(scores, state, first, block, reach, bias + span * SPAN * bias_row, bias_row, bias_step);
        KERNEL_multiply(sums, state + 2 * SPAN, scores, v + first * v_row, $VALUES, v_step, block, v_row);
    }
    for (int lane = 0; lane < count; lane++) {
        global float *row = y + ((batch * queries + span * SPAN + lane) * heads + head) * $VALUES;
        float share = state[SPAN + lane] == 0.0f ? $when_empty : 1.0f / state[SPAN + lane];
        ONE_BY_ONE for (int i = 0; i < $VALUES; i++) row[i] = sums[i * SPAN + lane] * share;
    }
}
