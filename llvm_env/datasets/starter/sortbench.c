/* sortbench < NUMBERS: sort integers in four ways, and compare the work that each takes. */
#include "libc.h"

#define MAX_COUNT 4096

static long comparisons, moves;

static int less(int a, int b) {
    comparisons++;
    return a < b;
}

static void put(int *slot, int value) {
    moves++;
    *slot = value;
}

static void insertion_sort(int *values, int count) {
    for (int i = 1; i < count; i++) {
        int value = values[i], hole = i;
        for (; hole > 0 && less(value, values[hole - 1]); hole--)
            put(&values[hole], values[hole - 1]);
        put(&values[hole], value);
    }
}

static void merge_sort(int *values, int count) {
    static int left[MAX_COUNT / 2];
    if (count < 2)
        return;
    int half = count / 2;
    merge_sort(values, half);
    merge_sort(values + half, count - half);
    for (int i = 0; i < half; i++)
        put(&left[i], values[i]);
    /* When the left half is used up, the rest of the right half is already in place. */
    for (int l = 0, r = half, out = 0; l < half; out++) {
        if (r < count && less(values[r], left[l]))
            put(&values[out], values[r++]);
        else
            put(&values[out], left[l++]);
    }
}

static void sift_down(int *heap, int count, int hole, int value) {
    for (int child; (child = 2 * hole + 1) < count; hole = child) {
        if (child + 1 < count && less(heap[child], heap[child + 1]))
            child++;
        if (!less(value, heap[child]))
            break;
        put(&heap[hole], heap[child]);
    }
    put(&heap[hole], value);
}

static void heap_sort(int *values, int count) {
    for (int i = count / 2 - 1; i >= 0; i--)
        sift_down(values, count, i, values[i]);
    while (--count > 0) {
        int last = values[count];
        put(&values[count], values[0]);
        sift_down(values, count, 0, last);
    }
}

/* Flipping the sign bit makes negative numbers sort first. */
static int byte_of(int value, int shift) {
    return ((uint32_t)value ^ 0x80000000u) >> shift & 0xff;
}

static void radix_sort(int *values, int count) {
    static int sorted[MAX_COUNT];
    for (int shift = 0; shift < 32; shift += 8) {
        int start[257] = {0};
        for (int i = 0; i < count; i++)
            start[byte_of(values[i], shift) + 1]++;
        for (int byte = 0; byte < 256; byte++)
            start[byte + 1] += start[byte];
        for (int i = 0; i < count; i++)
            put(&sorted[start[byte_of(values[i], shift)]++], values[i]);
        for (int i = 0; i < count; i++)
            put(&values[i], sorted[i]);
    }
}

static const struct method {
    const char *name;
    void (*sort)(int *values, int count);
} methods[] = {
    {"insertion", insertion_sort},
    {"merge", merge_sort},
    {"heap", heap_sort},
    {"radix", radix_sort},
};

int main(void) {
    static int input[MAX_COUNT], work[MAX_COUNT], first[MAX_COUNT];
    int count = 0;
    while (count < MAX_COUNT && scanf("%9d", &input[count]) == 1)
        count++;
    size_t size = count * sizeof(int);
    printf("%-10s %12s %8s\n", "method", "comparisons", "moves");
    for (size_t m = 0; m < sizeof methods / sizeof methods[0]; m++) {
        memcpy(work, input, size);
        comparisons = moves = 0;
        methods[m].sort(work, count);
        printf("%-10s %12ld %8ld\n", methods[m].name, comparisons, moves);
        if (m == 0) {
            memcpy(first, work, size);
        } else if (memcmp(first, work, size) != 0) {
            fprintf(stderr, "sortbench: %s sort disagrees\n", methods[m].name);
            return 1;
        }
    }
    for (int i = 0; i < count; i++)
        printf("%d%c", first[i], i % 12 == 11 || i == count - 1 ? '\n' : ' ');
    return 0;
}
