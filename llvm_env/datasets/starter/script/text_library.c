/* Built-in functions on strings, and printing. */
#include "script.h"

static int is_blank(char c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static void add_joined(struct buffer *out, const struct value *items, long count,
                       struct value gap) {
    for (long i = 0; i < count; i++) {
        if (i > 0)
            add_value(out, gap, 0);
        add_value(out, items[i], 0);
    }
}

DEFINE(run_print) {
    struct buffer line = {0};
    add_joined(&line, args, count, make_text(" "));
    add_text(&line, "\n");
    fwrite(line.text, 1, line.length, stdout);
    return nil;
}

DEFINE(run_str) {
    struct buffer text = {0};
    add_value(&text, args[0], 0);
    return buffer_string(&text);
}

DEFINE(run_type) {
    return make_text(type_names[args[0].type]);
}

DEFINE(run_assert) {
    if (!is_true(args[0]))
        fail("assertion failed: ", count > 1 ? args[1].string->text : "no reason given");
    return args[0];
}

DEFINE(run_join) {
    struct buffer text = {0};
    struct value gap = count > 1 ? args[1] : make_text("");
    add_joined(&text, args[0].list->items, args[0].list->count, gap);
    return buffer_string(&text);
}

static struct value split_at_blanks(const struct string *string) {
    struct value words = make_list(NULL, 0);
    for (long start = 0, end; start < string->length; start = end + 1) {
        for (end = start; end < string->length && !is_blank(string->text[end]);)
            end++;
        if (end > start)
            append(words.list, make_string(string->text + start, end - start));
    }
    return words;
}

DEFINE(run_split) {
    const struct string *string = args[0].string;
    if (count == 1)
        return split_at_blanks(string);
    if (args[1].string->length == 0)
        fail("the separator is empty", "");
    struct value parts = make_list(NULL, 0);
    long start = 0;
    for (long end; (end = position_of(args[0], args[1], start)) >= 0;) {
        append(parts.list, make_string(string->text + start, end - start));
        start = end + args[1].string->length;
    }
    append(parts.list, make_string(string->text + start, string->length - start));
    return parts;
}

DEFINE(run_replace) {
    struct value parts_and_gap[2] = {run_split(args, 2), args[2]};
    return run_join(parts_and_gap, 2);
}

DEFINE(run_trim) {
    const char *start = args[0].string->text, *end = start + args[0].string->length;
    while (start < end && is_blank(*start))
        start++;
    while (start < end && is_blank(end[-1]))
        end--;
    return make_string(start, end - start);
}

static struct value flip_case(const struct string *string, char first, char last) {
    struct buffer text = {0};
    for (long i = 0; i < string->length; i++) {
        char c = string->text[i];
        if (c >= first && c <= last)
            c ^= 0x20;
        add_bytes(&text, &c, 1);
    }
    return buffer_string(&text);
}

DEFINE(run_upper) {
    return flip_case(args[0].string, 'a', 'z');
}

DEFINE(run_lower) {
    return flip_case(args[0].string, 'A', 'Z');
}

DEFINE(run_ord) {
    if (args[0].string->length != 1)
        fail("ord needs one character", "");
    return make_integer((uint8_t)args[0].string->text[0]);
}

DEFINE(run_chr) {
    if (args[0].integer < 0 || args[0].integer > 255)
        fail("chr needs a number from 0 to 255", "");
    char c = (char)args[0].integer;
    return make_string(&c, 1);
}

static int read_count(const char **at) {
    int number = 0;
    for (; **at >= '0' && **at <= '9' && number < 100; ++*at)
        number = number * 10 + (**at - '0');
    return number;
}

/* Reads what follows a "{", and returns the position of its "}". */
static const char *add_field(struct buffer *out, const char *at, struct value value) {
    struct buffer field = {0};
    char digits[1400];
    int to_left = *at == '<';
    at += to_left;
    int width = read_count(&at);
    if (*at == '.') {
        at++;
        snprintf(digits, sizeof digits, "%.*f", read_count(&at), as_real(value));
        add_text(&field, digits);
    } else if (*at == 'x') {
        at++;
        snprintf(digits, sizeof digits, "%lx", (uint64_t)as_integer(value));
        add_text(&field, digits);
    } else {
        add_value(&field, value, 0);
    }
    if (*at != '}')
        fail("bad field in a format", "");
    if (to_left)
        add_bytes(out, field.text, field.length);
    for (long column = field.length; column < width; column++)
        add_text(out, " ");
    if (!to_left)
        add_bytes(out, field.text, field.length);
    return at;
}

/* Fields: {} as it is, {8} to the right of 8 columns, {<8} to the left, {8.2} with two decimals,
 * {x} in hexadecimal. {{ is a brace. */
DEFINE(run_format) {
    struct buffer text = {0};
    int used = 1;
    for (const char *at = args[0].string->text; *at; at++) {
        if (*at != '{' || *++at == '{') {
            add_bytes(&text, at, 1);
            continue;
        }
        if (used == count)
            fail("the format has more fields than values", "");
        at = add_field(&text, at, args[used++]);
    }
    return buffer_string(&text);
}

const struct builtin text_library[] = {
    {"print", "*", run_print},
    {"str", "a", run_str},
    {"type", "a", run_type},
    {"assert", "a|s", run_assert},
    {"join", "l|s", run_join},
    {"split", "s|s", run_split},
    {"replace", "sss", run_replace},
    {"trim", "s", run_trim},
    {"upper", "s", run_upper},
    {"lower", "s", run_lower},
    {"ord", "s", run_ord},
    {"chr", "i", run_chr},
    {"format", "s*", run_format},
    {NULL, NULL, NULL},
};
