/* jsonfmt [-s] < JSON: check a JSON document and print it indented; -s sorts the keys. */
#include "libc.h"

#define MAX_TEXT 65536
#define MAX_NODES 4096
#define MAX_DEPTH 64
#define LINE_WIDTH 60

enum type { SCALAR, ARRAY, OBJECT };

struct span {
    const char *start;
    int length;
};

struct node {
    enum type type;
    struct span key, text;
    struct node *children, *next;
};

struct parser {
    const char *text, *at;
    int depth, node_count, sort_keys;
    struct node nodes[MAX_NODES];
};

static _Noreturn void fail(const struct parser *parser, const char *expected) {
    int line = 1, column = 1;
    for (const char *p = parser->text; p < parser->at; p++) {
        line += *p == '\n';
        column = *p == '\n' ? 1 : column + 1;
    }
    fprintf(stderr, "jsonfmt: line %d, column %d: expected %s\n", line, column, expected);
    exit(1);
}

static int take_any(struct parser *parser, const char *choices) {
    if (!*parser->at || !strchr(choices, *parser->at))
        return 0;
    parser->at++;
    return 1;
}

static void skip_space(struct parser *parser) {
    while (take_any(parser, " \t\r\n"))
        continue;
}

static int take_token(struct parser *parser, const char *token) {
    size_t length = strlen(token);
    skip_space(parser);
    if (strncmp(parser->at, token, length) != 0)
        return 0;
    parser->at += length;
    return 1;
}

static void scan_digits(struct parser *parser) {
    if (!take_any(parser, "0123456789"))
        fail(parser, "a digit");
    while (take_any(parser, "0123456789"))
        continue;
}

static void scan_number(struct parser *parser) {
    take_any(parser, "-");
    if (!take_any(parser, "0"))
        scan_digits(parser);
    if (take_any(parser, "."))
        scan_digits(parser);
    if (take_any(parser, "eE")) {
        take_any(parser, "+-");
        scan_digits(parser);
    }
}

static struct span scan_string(struct parser *parser) {
    if (!take_token(parser, "\""))
        fail(parser, "a string");
    const char *start = parser->at - 1;
    while (!take_any(parser, "\"")) {
        if ((uint8_t)*parser->at < ' ')
            fail(parser, "the end of the string");
        if (*parser->at++ != '\\' || take_any(parser, "\"\\/bfnrt"))
            continue;
        if (!take_any(parser, "u"))
            fail(parser, "an escape");
        for (int i = 0; i < 4; i++)
            if (!take_any(parser, "0123456789abcdefABCDEF"))
                fail(parser, "a hexadecimal digit");
    }
    return (struct span){start, parser->at - start};
}

static int comes_before(struct span a, struct span b) {
    int order = memcmp(a.start, b.start, a.length < b.length ? a.length : b.length);
    return order ? order < 0 : a.length < b.length;
}

static struct node *parse_value(struct parser *parser);

static void parse_children(struct parser *parser, struct node *parent, const char *closer) {
    if (take_token(parser, closer))
        return;
    if (++parser->depth > MAX_DEPTH)
        fail(parser, "less nesting");
    int sorted = parser->sort_keys && parent->type == OBJECT;
    do {
        struct span key = {NULL, 0};
        if (parent->type == OBJECT) {
            key = scan_string(parser);
            if (!take_token(parser, ":"))
                fail(parser, "a colon");
        }
        struct node *child = parse_value(parser), **link = &parent->children;
        child->key = key;
        while (*link && !(sorted && comes_before(key, (*link)->key)))
            link = &(*link)->next;
        child->next = *link;
        *link = child;
    } while (take_token(parser, ","));
    if (!take_token(parser, closer))
        fail(parser, closer);
    parser->depth--;
}

static struct node *parse_value(struct parser *parser) {
    if (parser->node_count == MAX_NODES)
        fail(parser, "fewer values");
    struct node *node = &parser->nodes[parser->node_count++];
    skip_space(parser);
    node->text.start = parser->at;
    switch (*parser->at) {
    case '[':
    case '{':
        node->type = *parser->at++ == '[' ? ARRAY : OBJECT;
        parse_children(parser, node, node->type == ARRAY ? "]" : "}");
        break;
    case '"':
        scan_string(parser);
        break;
    case 't':
    case 'f':
    case 'n':
        if (!take_token(parser, "true") && !take_token(parser, "false") &&
            !take_token(parser, "null"))
            fail(parser, "true, false or null");
        break;
    default:
        scan_number(parser);
    }
    node->text.length = parser->at - node->text.start;
    return node;
}

/* The number of columns that a value takes on one line. */
static int flat_width(const struct node *node) {
    if (node->type == SCALAR)
        return node->text.length;
    int width = node->children ? 0 : 2;
    for (const struct node *child = node->children; child; child = child->next)
        width += (child->key.start ? child->key.length + 2 : 0) + flat_width(child) + 2;
    return width;
}

static void print_value(const struct node *node, int indent) {
    if (node->key.start)
        printf("%.*s: ", node->key.length, node->key.start);
    if (node->type == SCALAR) {
        fwrite(node->text.start, 1, node->text.length, stdout);
        return;
    }
    int tall = node->children && indent + node->key.length + flat_width(node) > LINE_WIDTH;
    putchar(node->type == ARRAY ? '[' : '{');
    for (const struct node *child = node->children; child; child = child->next) {
        if (tall)
            printf("\n%*s", indent + 2, "");
        print_value(child, tall ? indent + 2 : 0);
        if (child->next)
            fputs(tall ? "," : ", ", stdout);
    }
    if (tall)
        printf("\n%*s", indent, "");
    putchar(node->type == ARRAY ? ']' : '}');
}

int main(int argc, char **argv) {
    static char text[MAX_TEXT + 1];
    static struct parser parser;
    size_t size = fread(text, 1, MAX_TEXT, stdin);
    parser.text = parser.at = text;
    parser.sort_keys = argc > 1 && strcmp(argv[1], "-s") == 0;
    if (getchar() != EOF)
        fail(&parser, "at most 64 KiB");
    const struct node *root = parse_value(&parser);
    skip_space(&parser);
    if (parser.at != text + size)
        fail(&parser, "the end of the document");
    print_value(root, 0);
    putchar('\n');
    return 0;
}
