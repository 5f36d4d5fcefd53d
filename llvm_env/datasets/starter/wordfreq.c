/* wordfreq [COUNT] < TEXT: print the most frequent words of a text. */
#include "libc.h"

#define MAX_WORD 32
#define SLOTS 4096

struct entry {
    char word[MAX_WORD];
    int count;
};

static struct entry table[SLOTS];
static int distinct;

static int is_letter(int c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* Reads the next word in lower case, cut to fit. Returns 0 at the end of the input. */
static int read_word(char *word) {
    int c = getchar();
    while (c != EOF && !is_letter(c))
        c = getchar();
    int length = 0;
    for (; is_letter(c); c = getchar())
        if (length < MAX_WORD - 1)
            word[length++] = (char)(c | 0x20);
    word[length] = '\0';
    return length;
}

static struct entry *find_slot(const char *word) {
    uint32_t hash = 0;
    for (const char *p = word; *p; p++)
        hash = hash * 31 + (uint8_t)*p;
    uint32_t slot = hash % SLOTS;
    while (table[slot].count && strcmp(table[slot].word, word) != 0)
        slot = (slot + 1) % SLOTS;
    return &table[slot];
}

static void count_word(const char *word) {
    struct entry *entry = find_slot(word);
    if (entry->count++ > 0)
        return;
    strcpy(entry->word, word);
    if (++distinct == SLOTS) {
        fputs("wordfreq: too many different words\n", stderr);
        exit(1);
    }
}

static int by_frequency(const void *left, const void *right) {
    const struct entry *a = left, *b = right;
    if (a->count != b->count)
        return b->count - a->count;
    return strcmp(a->word, b->word);
}

int main(int argc, char **argv) {
    long wanted = argc > 1 ? strtol(argv[1], NULL, 10) : 10;
    char word[MAX_WORD];
    int total = 0;
    while (read_word(word)) {
        count_word(word);
        total++;
    }
    qsort(table, SLOTS, sizeof table[0], by_frequency);
    printf("%d words, %d different\n", total, distinct);
    for (int i = 0; i < distinct && i < wanted; i++)
        printf("%5d %5.1f%% %s\n", table[i].count, 100.0 * table[i].count / total, table[i].word);
    return 0;
}
