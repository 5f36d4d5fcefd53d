/* checksum FILE: print the Fletcher-32, FNV-1a and Internet (RFC 1071) checksums of a file. */
#include "libc.h"

#define MAX_SIZE 65536

/* One spare zero byte pads a file of odd length to whole 16-bit words. */
static uint8_t content[MAX_SIZE + 1];

static uint32_t fletcher32(const uint8_t *data, size_t size) {
    uint32_t low = 0, high = 0;
    for (size_t i = 0; i < size; i += 2) {
        low = (low + (data[i] | data[i + 1] << 8)) % 65535;
        high = (high + low) % 65535;
    }
    return high << 16 | low;
}

static uint32_t fnv1a(const uint8_t *data, size_t size) {
    uint32_t hash = 2166136261u;
    while (size--)
        hash = (hash ^ *data++) * 16777619u;
    return hash;
}

static uint32_t internet(const uint8_t *data, size_t size) {
    uint32_t sum = 0;
    for (size_t i = 0; i < size; i += 2)
        sum += data[i] << 8 | data[i + 1];
    while (sum >> 16)
        sum = (sum & 0xffff) + (sum >> 16);
    return sum ^ 0xffff;
}

int main(int argc, char **argv) {
    FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
    if (!file) {
        fputs("usage: checksum FILE\n", stderr);
        return 2;
    }
    size_t size = fread(content, 1, MAX_SIZE, file);
    int too_long = fgetc(file) != EOF;
    fclose(file);
    if (too_long) {
        fputs("checksum: the file is over 64 KiB\n", stderr);
        return 1;
    }
    printf("bytes      %lu\n", size);
    printf("fletcher32 %08x\n", fletcher32(content, size));
    printf("fnv1a      %08x\n", fnv1a(content, size));
    printf("internet   %04x\n", internet(content, size));
    return 0;
}
