/* pack FILE PACKED: compress a file with LZ77 and Elias gamma codes, and check the round trip.
 *
 * The stream is the length plus one, then tokens: a 0 bit and a byte, or a 1 bit, a distance and
 * a match length. */
#include "libc.h"

#define MAX_SIZE 65536
#define WINDOW_BITS 10
#define MIN_MATCH 3
#define BUCKETS 1024

struct bits {
    uint8_t *data;
    size_t position;
};

struct match {
    int distance, length;
};

/* Chains of earlier positions, plus one, whose next three bytes hash alike. */
static int newest[BUCKETS], older[MAX_SIZE];

static void put_bits(struct bits *out, uint32_t value, int count) {
    while (count--) {
        out->data[out->position / 8] |= (value >> count & 1) << out->position % 8;
        out->position++;
    }
}

static uint32_t get_bits(struct bits *in, int count) {
    uint32_t value = 0;
    while (count--) {
        value = value << 1 | (in->data[in->position / 8] >> in->position % 8 & 1);
        in->position++;
    }
    return value;
}

static void put_gamma(struct bits *out, uint32_t value) {
    int zeros = 0;
    while (value >> zeros > 1)
        zeros++;
    put_bits(out, 0, zeros);
    put_bits(out, value, zeros + 1);
}

static uint32_t get_gamma(struct bits *in) {
    int zeros = 0;
    while (!get_bits(in, 1))
        zeros++;
    return 1u << zeros | get_bits(in, zeros);
}

static int bucket_of(const uint8_t *text) {
    return (text[0] * 961 + text[1] * 31 + text[2]) % BUCKETS;
}

static struct match longest_match(const uint8_t *text, int size, int at) {
    struct match best = {0, 0};
    if (at + MIN_MATCH > size)
        return best;
    for (int link = newest[bucket_of(text + at)]; link; link = older[link - 1]) {
        int from = link - 1, length = 0;
        if (at - from > 1 << WINDOW_BITS)
            break;
        while (at + length < size && text[from + length] == text[at + length])
            length++;
        if (length > best.length)
            best = (struct match){at - from, length};
    }
    return best;
}

/* Returns the number of matches. */
static int compress(const uint8_t *text, int size, struct bits *out) {
    int matches = 0;
    put_gamma(out, size + 1);
    for (int at = 0; at < size;) {
        struct match match = longest_match(text, size, at);
        if (match.length >= MIN_MATCH) {
            put_bits(out, 1, 1);
            put_bits(out, match.distance - 1, WINDOW_BITS);
            put_gamma(out, match.length - MIN_MATCH + 1);
            matches++;
        } else {
            put_bits(out, text[at], 9);
            match.length = 1;
        }
        for (int end = at + match.length; at < end; at++) {
            if (at + MIN_MATCH <= size) {
                int bucket = bucket_of(text + at);
                older[at] = newest[bucket];
                newest[bucket] = at + 1;
            }
        }
    }
    return matches;
}

static int expand(struct bits *in, uint8_t *text) {
    int size = get_gamma(in) - 1;
    for (int at = 0; at < size;) {
        if (!get_bits(in, 1)) {
            text[at++] = get_bits(in, 8);
            continue;
        }
        int distance = get_bits(in, WINDOW_BITS) + 1;
        for (int length = get_gamma(in) + MIN_MATCH - 1; length > 0; length--, at++)
            text[at] = text[at - distance];
    }
    return size;
}

static int fail(const char *reason) {
    fprintf(stderr, "pack: %s\n", reason);
    return 1;
}

int main(int argc, char **argv) {
    static uint8_t text[MAX_SIZE], packed[MAX_SIZE / 8 * 9 + 8], restored[MAX_SIZE];
    FILE *file = argc == 3 ? fopen(argv[1], "rb") : NULL;
    if (!file)
        return fail("give a readable file and a name for the packed one");
    int size = fread(text, 1, MAX_SIZE, file);
    if (fgetc(file) != EOF)
        return fail("the file is over 64 KiB");
    fclose(file);

    struct bits out = {packed, 0}, in = {packed, 0};
    int matches = compress(text, size, &out);
    if (expand(&in, restored) != size || memcmp(text, restored, size) != 0)
        return fail("the round trip changed the file");

    size_t packed_size = (out.position + 7) / 8;
    file = fopen(argv[2], "wb");
    if (!file || fwrite(packed, 1, packed_size, file) != packed_size || fclose(file) != 0)
        return fail("cannot write the packed file");
    printf("%d bytes packed into %lu, with %d matches\n", size, packed_size, matches);
    return 0;
}
