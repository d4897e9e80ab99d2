// Whether either of two boxes would suppress the other. Boxes are two low corners, then two high ones, and suppress only
// those of their own group.
INLINE bool KERNEL_clash(global const float *boxes, global const float *groups, int one, int other, float overlap) {
    global const float *a = boxes + one * 4, *b = boxes + other * 4;
    float height = LESSER(a[2], b[2]) + LESSER(-a[0], -b[0]), width = LESSER(a[3], b[3]) + LESSER(-a[1], -b[1]);
    float both = height * width, either = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - both;
    return height > 0 && width > 0 && both / either > overlap && groups[one] == groups[other];
}
