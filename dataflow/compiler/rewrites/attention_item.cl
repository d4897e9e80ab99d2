// The start of both kernels for attention: their arguments, and a work-item's place. `totals` has each part's
// greatest score, and its sum of powers.
kernel void KERNEL(
    global float *y, global float *totals, global const float *q, global const float *k, global const float *v,
    global const float *bias, global const float *scale, global const int *firsts, global const int *ends,
    int items, int heads, int sharing, int queries, int keys, int spans, int parts, int run,
    int q_start, int q_batch, int q_head, int q_row, int q_step,
    int k_start, int k_batch, int k_head, int k_row, int k_step,
    int v_start, int v_batch, int v_head, int v_row, int v_step,
    int bias_start, int bias_batch, int bias_head, int bias_row, int bias_step
) {
    if (get_global_id(0) >= items) return;
    int item = get_global_id(0), span = item % spans, part = item / spans % parts;
    int head = item / spans / parts % heads, batch = item / spans / parts / heads;
    q += q_start + batch * q_batch + head * q_head;
    k += k_start + batch * k_batch + head / sharing * k_head;
    v += v_start + batch * v_batch + head / sharing * v_head;
    if ($biased) bias += bias_start + batch * bias_batch + head * bias_head;
    if ($reaches) firsts += batch * queries, ends += batch * queries;
