/* regex PATTERN < TEXT: print the lines that match a regular expression, in linear time.
 *
 * It knows | * + ? ( ) . [a-z] [^a-z] ^ $, \d for a digit, and \ before any other character. */
#include "libc.h"

#define MAX_STATES 256

enum kind { EMPTY, CHARACTER, SPLIT, LINE_START, LINE_END, ACCEPT };

struct state {
    enum kind kind;
    int next, other;
    uint8_t characters[32];
};

/* A piece of the automaton. The `next` of its last state is still open. */
struct piece {
    int first, last;
};

struct state_set {
    int count;
    int members[MAX_STATES];
    uint8_t has[MAX_STATES];
};

static struct state states[MAX_STATES];
static int state_count;
static const char *cursor;

static _Noreturn void fail(const char *reason) {
    fprintf(stderr, "regex: %s\n", reason);
    exit(2);
}

static int new_state(enum kind kind, int next, int other) {
    if (state_count == MAX_STATES)
        fail("the pattern is too long");
    states[state_count] = (struct state){kind, next, other, {0}};
    return state_count++;
}

static struct piece single(enum kind kind) {
    int state = new_state(kind, -1, -1);
    return (struct piece){state, state};
}

static void allow(struct state *state, uint8_t low, uint8_t high) {
    for (int c = low; c <= high; c++)
        state->characters[c / 8] |= 1 << c % 8;
}

static int take(char expected) {
    if (*cursor != expected)
        return 0;
    cursor++;
    return 1;
}

static char next_character(void) {
    if (!*cursor)
        fail("the pattern ends too early");
    return *cursor++;
}

static void parse_class(struct state *state) {
    int negated = take('^');
    do {
        char low = next_character(), high = low;
        if (cursor[0] == '-' && cursor[1] != ']') {
            cursor++;
            high = next_character();
        }
        allow(state, low, high);
    } while (!take(']'));
    if (negated)
        for (int i = 0; i < 32; i++)
            state->characters[i] ^= 0xff;
}

static struct piece parse_choice(void);

static struct piece parse_atom(void) {
    if (take('(')) {
        struct piece inner = parse_choice();
        if (!take(')'))
            fail("a ) is missing");
        return inner;
    }
    if (take('^'))
        return single(LINE_START);
    if (take('$'))
        return single(LINE_END);
    struct piece piece = single(CHARACTER);
    struct state *state = &states[piece.first];
    char c = next_character();
    switch (c) {
    case '*':
    case '+':
    case '?':
        fail("nothing to repeat");
    case '.':
        allow(state, 0, 255);
        break;
    case '[':
        parse_class(state);
        break;
    case '\\':
        c = next_character();
        allow(state, c == 'd' ? '0' : c, c == 'd' ? '9' : c);
        break;
    default:
        allow(state, c, c);
    }
    return piece;
}

static struct piece parse_repeat(void) {
    struct piece piece = parse_atom();
    while (*cursor == '*' || *cursor == '+' || *cursor == '?') {
        char mark = *cursor++;
        int after = new_state(EMPTY, -1, -1);
        int split = new_state(SPLIT, piece.first, after);
        states[piece.last].next = mark == '?' ? after : split;
        if (mark != '+')
            piece.first = split;
        piece.last = after;
    }
    return piece;
}

static struct piece parse_sequence(void) {
    struct piece whole = single(EMPTY);
    while (*cursor && *cursor != '|' && *cursor != ')') {
        struct piece part = parse_repeat();
        states[whole.last].next = part.first;
        whole.last = part.last;
    }
    return whole;
}

static struct piece parse_choice(void) {
    struct piece left = parse_sequence();
    while (take('|')) {
        struct piece right = parse_sequence();
        int join = new_state(EMPTY, -1, -1);
        states[left.last].next = states[right.last].next = join;
        left = (struct piece){new_state(SPLIT, left.first, right.first), join};
    }
    return left;
}

/* Adds a state, and all that it reaches without reading a character. */
static void enter(struct state_set *set, int index, const char *line, const char *at) {
    if (set->has[index])
        return;
    set->has[index] = 1;
    set->members[set->count++] = index;
    const struct state *state = &states[index];
    if (state->kind == SPLIT)
        enter(set, state->other, line, at);
    if (state->kind == SPLIT || state->kind == EMPTY || (state->kind == LINE_START && at == line) ||
        (state->kind == LINE_END && !*at))
        enter(set, state->next, line, at);
}

static int matches(struct piece automaton, const char *line) {
    struct state_set now = {0};
    for (const char *at = line;; at++) {
        enter(&now, automaton.first, line, at);
        if (now.has[automaton.last])
            return 1;
        uint8_t c = *at;
        if (!c)
            return 0;
        struct state_set next = {0};
        for (int i = 0; i < now.count; i++) {
            const struct state *state = &states[now.members[i]];
            if (state->characters[c / 8] >> c % 8 & 1)
                enter(&next, state->next, line, at + 1);
        }
        now = next;
    }
}

int main(int argc, char **argv) {
    if (argc != 2)
        fail("give one pattern");
    cursor = argv[1];
    struct piece automaton = parse_choice();
    if (*cursor)
        fail("a ( is missing");
    int accept = new_state(ACCEPT, -1, -1);
    states[automaton.last].next = accept;
    automaton.last = accept;

    char line[1024];
    int lines = 0, found = 0;
    while (fgets(line, sizeof line, stdin)) {
        char *newline = strchr(line, '\n');
        if (newline)
            *newline = '\0';
        lines++;
        if (matches(automaton, line)) {
            printf("%d: %s\n", lines, line);
            found++;
        }
    }
    printf("%d of %d lines match\n", found, lines);
    return found == 0;
}
