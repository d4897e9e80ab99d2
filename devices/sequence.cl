// Many kernels in one launch on a CPU. A table in host memory lists steps, each a function of a loaded program with its
// grid and arguments. As many work-items as cores take the steps' items in order, and wait for those of earlier steps.
// Whatever is waited for has been taken by a work-item that is running, so they cannot deadlock even if they take turns.
#pragma OPENCL EXTENSION __cl_clang_function_pointers : begin  // declares it, since PoCL lists only the standard's
#pragma OPENCL EXTENSION __cl_clang_function_pointers : end
#pragma OPENCL EXTENSION __cl_clang_function_pointers : enable

enum { TAKEN = 0, DONE = 16, LENGTH = 32, WORKERS, SLEEP, FIRST_STEP };  // the counters have cache lines of their own
enum { FUNCTION, WORDS, WAITS, GRID, ARGUMENTS = GRID + 3 };  // of a step; with no function, it ends the launch at a 0

typedef void (*Items)(global const long *step, long first, long end);

#define POINTER(type, place) ((type)step[ARGUMENTS + place])
#define NUMBER(type, place) (*(global const type *)(step + ARGUMENTS + place))
#define ID0 id0
#define ID1 id1
#define ID2 id2
#define ITEMS(name, call) \
    static __attribute__((noinline)) void name(global const long *table, long first, long end) { \
        global const long *restrict step = table; \
        long width = step[GRID], height = step[GRID + 1]; \
        long id0 = first % width, id1 = first / width % height, id2 = first / width / height; \
        for (long item = first; item < end; item++) { \
            call; \
            if (++id0 == width) id0 = 0, id1++; \
            if (id1 == height) id1 = 0, id2++; \
        } \
    }

// Waking a driver's threads takes longer than a small network does, and short steps gain nothing from being shared. So the
// thread that submits may begin by itself. It leaves the rest to a launch once steps prove long, or it has worked a while.
#define SHORT_STEP 25000  // nanoseconds
#define MOST_BEYOND_SHORT 150000
#define MOST_ALONE 2000000

static long now(long clock) {
    long time[2];
    ((int (*)(int, long *))clock)(1, time);  // clock_gettime(CLOCK_MONOTONIC)
    return time[0] * 1000000000 + time[1];
}

static bool walk_alone(global long *table, long clock) {
    long began = now(clock), latest = began, beyond = 0;
    for (global const long *step = table + FIRST_STEP; step < table + table[LENGTH]; step += step[WORDS]) {
        if (!step[FUNCTION] && !*POINTER(global const uchar *, 0)) break;
        long items = step[GRID] * step[GRID + 1] * step[GRID + 2], long_from = latest + SHORT_STEP;
        for (long first = 0; first < items;) {
            if (beyond + latest - long_from > MOST_BEYOND_SHORT || latest - began > MOST_ALONE) return false;
            long end = 2 * first + 1 < items ? 2 * first + 1 : items;
            ((Items)step[FUNCTION])(step, first, end);
            table[DONE] = table[TAKEN] += end - first;
            first = end;
            latest = now(clock);
        }
        beyond += latest > long_from ? latest - long_from : 0;
    }
    return true;
}

static __attribute__((noinline)) long alone_items(global const long *table, long clock, long unused) {
#ifdef __SSE__
    uint callers = __builtin_ia32_stmxcsr();  // it may flush subnormals, which a driver's threads do not
    __builtin_ia32_ldmxcsr(0x1f80);
    bool ended = walk_alone((global long *)table, clock);
    __builtin_ia32_ldmxcsr(callers);
    return ended;
#else
    return walk_alone((global long *)table, clock);
#endif
}

#ifdef WALKER
#define SPINS 40000  // about 20 µs; past that, the other work-item has a long part, or has lost its core

static void await(volatile global long *table, long count) {
    for (int spins = 0; table[DONE] < count; spins++)
        if (spins > SPINS) ((int (*)(uint))table[SLEEP])(1);
    __sync_synchronize();
}

static __attribute__((noinline)) void walk(volatile global long *table) {
    global const long *step = (global const long *)table + FIRST_STEP, *last = (global const long *)table + table[LENGTH];
    long shares = 2 * table[WORKERS], start = 0, awaited = 0;
    for (; step < last; step += step[WORDS]) {
        if (step[WAITS]) awaited = start;
        if (!step[FUNCTION]) {
            await(table, start);
            if (!*POINTER(global const uchar *, 0)) return;
            continue;
        }
        long end = start + step[GRID] * step[GRID + 1] * step[GRID + 2];
        for (long first = table[TAKEN]; first < end; first = table[TAKEN]) {
            await(table, awaited);
            long count = (end - first + shares - 1) / shares;
            if (!__sync_bool_compare_and_swap(table + TAKEN, first, first + count)) continue;
            ((Items)step[FUNCTION])(step, first - start, first - start + count);
            __sync_fetch_and_add(table + DONE, count);
        }
        start = end;
    }
}

kernel void walker(long table) { walk((volatile global long *)table); }
#endif
