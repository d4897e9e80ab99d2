// Attention for one query, through one run of the keys. What has been summed is scaled down when the maximum rises.
#include "attention_item.cl"
    enum { BLOCK = 32 };
    int first = part * run, end = LESSER(first + run, keys);
    int place = ((batch * queries + span) * heads + head) * parts + part;
    if ($reaches) first = firsts[span] > first ? firsts[span] : first, end = LESSER(ends[span], end);
    float query[$FEATURES], sums[$VALUES], scores[BLOCK], peak = -INFINITY, total = 0.0f;
    for (int i = 0; i < $FEATURES; i++) query[i] = q[span * q_row + i] * *scale;
    for (int i = 0; i < $VALUES; i++) sums[i] = 0.0f;
    for (; first < end; first += BLOCK) {
        int count = LESSER(BLOCK, end - first);
        float before = peak;
        for (int key = 0; key < count; key++) {
            global const float *row = k + (first + key) * k_row;
            float score = 0.0f;
            ALONG_ROW for (int i = 0; i < $FEATURES; i++) score += query[i] * row[i];
            if ($biased) score += bias[span * bias_row + (first + key) * bias_step];
            scores[key] = score;
            peak = score > peak ? score : peak;
        }
        float level = peak == -INFINITY ? 0.0f : peak, fading = exp_float(before - level);
        total *= fading;
        ALONG_ROW for (int key = 0; key < count; key++) total += scores[key] = exp_float(scores[key] - level);
        ALONG_ROW for (int i = 0; i < $VALUES; i++) sums[i] *= fading;
        for (int key = 0; key < count; key++) {
            global const float *row = v + (first + key) * v_row;
            ALONG_ROW for (int i = 0; i < $VALUES; i++) sums[i] += scores[key] * row[i];
        }
    }
    float share = total == 0.0f ? $when_empty : 1.0f / total;
    ALONG_ROW for (int i = 0; i < $VALUES; i++) y[place * $VALUES + i] = sums[i] * share;
    totals[2 * place] = peak, totals[2 * place + 1] = total;
}
