/* Values: how they are made, compared and written out. */
#include "script.h"

const char *const type_names[] = {
    "nil", "boolean", "integer", "real", "string", "list", "map", "function", "builtin",
};
const struct value nil = {.type = NIL};

/* Bounds the walk through a container that holds itself. */
static int nesting;

static void descend(void) {
    if (++nesting > MAX_NESTING)
        fail("a value is nested too deeply", "");
}

struct value make_boolean(int truth) {
    return (struct value){.type = BOOLEAN, .integer = truth != 0};
}

struct value make_integer(long integer) {
    return (struct value){.type = INTEGER, .integer = integer};
}

struct value make_real(double real) {
    if (!(fabs(real) <= 1.7976931348623157e308))
        fail("the result is not a finite number", "");
    return (struct value){.type = REAL, .real = real};
}

struct value make_string(const char *text, long length) {
    struct string *string = allocate(sizeof *string + length + 1);
    string->length = length;
    if (length)
        memcpy(string->text, text, length);
    return (struct value){.type = STRING, .string = string};
}

struct value make_text(const char *text) {
    return make_string(text, strlen(text));
}

int is_number(struct value value) {
    return value.type == INTEGER || value.type == REAL;
}

int is_true(struct value value) {
    switch (value.type) {
    case NIL:
        return 0;
    case BOOLEAN:
    case INTEGER:
        return value.integer != 0;
    case REAL:
        return value.real != 0;
    case STRING:
    case LIST:
    case MAP:
        return length_of(value) > 0;
    default:
        return 1;
    }
}

double as_real(struct value value) {
    if (!is_number(value))
        fail("expected a number, not this type: ", type_names[value.type]);
    return value.type == REAL ? value.real : value.integer;
}

long as_integer(struct value value) {
    if (value.type != INTEGER)
        fail("expected an integer, not this type: ", type_names[value.type]);
    return value.integer;
}

static int equal_lists(const struct list *a, const struct list *b) {
    int same = a->count == b->count;
    descend();
    for (long i = 0; same && i < a->count; i++)
        same = equal(a->items[i], b->items[i]);
    nesting--;
    return same;
}

static int equal_maps(const struct map *a, const struct map *b) {
    int same = a->keys.count == b->keys.count;
    descend();
    for (long i = 0; same && i < a->keys.count; i++) {
        const struct value *other = map_find(b, a->keys.items[i]);
        same = other && equal(a->values.items[i], *other);
    }
    nesting--;
    return same;
}

int equal(struct value a, struct value b) {
    if (a.type != b.type)
        return is_number(a) && is_number(b) && as_real(a) == as_real(b);
    switch (a.type) {
    case NIL:
        return 1;
    case BOOLEAN:
    case INTEGER:
        return a.integer == b.integer;
    case REAL:
        return a.real == b.real;
    case STRING:
        return a.string->length == b.string->length &&
               memcmp(a.string->text, b.string->text, a.string->length) == 0;
    case LIST:
        return a.list == b.list || equal_lists(a.list, b.list);
    case MAP:
        return a.map == b.map || equal_maps(a.map, b.map);
    case FUNCTION:
        return a.function == b.function;
    default:
        return a.builtin == b.builtin;
    }
}

static int compare_integers(long a, long b) {
    return (a > b) - (a < b);
}

int compare(struct value a, struct value b) {
    if (a.type == INTEGER && b.type == INTEGER)
        return compare_integers(a.integer, b.integer);
    if (is_number(a) && is_number(b))
        return (as_real(a) > as_real(b)) - (as_real(a) < as_real(b));
    if (a.type != b.type || (a.type != STRING && a.type != LIST))
        fail("cannot order this type here: ", type_names[b.type]);
    long a_length = length_of(a), b_length = length_of(b);
    int order = 0;
    descend();
    for (long i = 0; !order && i < a_length && i < b_length; i++) {
        if (a.type == STRING)
            order = compare_integers((uint8_t)a.string->text[i], (uint8_t)b.string->text[i]);
        else
            order = compare(a.list->items[i], b.list->items[i]);
    }
    nesting--;
    return order ? order : compare_integers(a_length, b_length);
}

void add_bytes(struct buffer *buffer, const char *text, long length) {
    if (length == 0)
        return;
    if (buffer->length + length > buffer->capacity) {
        buffer->capacity = 2 * (buffer->length + length) + 16;
        buffer->text = enlarge(buffer->text, buffer->length, buffer->capacity);
    }
    memcpy(buffer->text + buffer->length, text, length);
    buffer->length += length;
}

void add_text(struct buffer *buffer, const char *text) {
    add_bytes(buffer, text, strlen(text));
}

struct value buffer_string(const struct buffer *buffer) {
    return make_string(buffer->text, buffer->length);
}

static void add_quoted(struct buffer *buffer, const struct string *string) {
    add_text(buffer, "\"");
    for (long i = 0; i < string->length; i++) {
        char c = string->text[i];
        if (c == '"' || c == '\\')
            add_text(buffer, "\\");
        if (c == '\n' || c == '\t')
            add_text(buffer, c == '\n' ? "\\n" : "\\t");
        else
            add_bytes(buffer, &c, 1);
    }
    add_text(buffer, "\"");
}

static void add_items(struct buffer *buffer, const struct list *keys, const struct list *values) {
    descend();
    add_text(buffer, keys ? "{" : "[");
    for (long i = 0; i < values->count; i++) {
        if (i > 0)
            add_text(buffer, ", ");
        if (keys) {
            add_value(buffer, keys->items[i], 1);
            add_text(buffer, ": ");
        }
        add_value(buffer, values->items[i], 1);
    }
    add_text(buffer, keys ? "}" : "]");
    nesting--;
}

void add_value(struct buffer *buffer, struct value value, int quoted) {
    char digits[32];
    switch (value.type) {
    case NIL:
        add_text(buffer, "nil");
        break;
    case BOOLEAN:
        add_text(buffer, value.integer ? "true" : "false");
        break;
    case INTEGER:
        add_bytes(buffer, digits, snprintf(digits, sizeof digits, "%ld", value.integer));
        break;
    case REAL:
        add_bytes(buffer, digits, snprintf(digits, sizeof digits, "%.12g", value.real));
        if (!strchr(digits, '.') && !strchr(digits, 'e'))
            add_text(buffer, ".0");
        break;
    case STRING:
        if (quoted)
            add_quoted(buffer, value.string);
        else
            add_bytes(buffer, value.string->text, value.string->length);
        break;
    case LIST:
        add_items(buffer, NULL, value.list);
        break;
    case MAP:
        add_items(buffer, &value.map->keys, &value.map->values);
        break;
    case FUNCTION:
    case BUILTIN:
        add_text(buffer, "fn ");
        add_text(buffer,
                 value.type == BUILTIN ? value.builtin->name : value.function->name.string->text);
        break;
    }
}
