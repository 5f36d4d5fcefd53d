/* Built-in functions on numbers. */
#include "script.h"

static struct value whole_number(double real) {
    if (!(fabs(real) < 9e18))
        fail("the number is too large for an integer", "");
    return make_integer((long)real);
}

static struct value parse_number(const struct string *string) {
    char *end;
    double real = strtod(string->text, &end);
    if (end == string->text || end != string->text + string->length)
        fail("not a number: ", string->text);
    long integer = strtol(string->text, &end, 10);
    return *end == '\0' && fabs(real) < 9e18 ? make_integer(integer) : make_real(real);
}

DEFINE(run_number) {
    return parse_number(args[0].string);
}

DEFINE(run_real) {
    return make_real(as_real(args[0]));
}

DEFINE(run_floor) {
    return args[0].type == INTEGER ? args[0] : whole_number(floor(args[0].real));
}

DEFINE(run_round) {
    if (count == 1)
        return args[0].type == INTEGER ? args[0] : whole_number(floor(args[0].real + 0.5));
    double unit = apply_binary(T_POWER, make_real(10), args[1]).real;
    return apply_binary(T_DIVIDE, make_real(floor(as_real(args[0]) * unit + 0.5)), make_real(unit));
}

DEFINE(run_abs) {
    return as_real(args[0]) < 0 ? apply_unary(T_MINUS, args[0]) : args[0];
}

DEFINE(run_sqrt) {
    return make_real(sqrt(as_real(args[0])));
}

DEFINE(run_gcd) {
    struct value a = args[0], b = args[1];
    while (b.integer != 0) {
        struct value rest = apply_binary(T_MODULO, a, b);
        a = b;
        b = rest;
    }
    return run_abs(&a, 1);
}

static struct value total(const struct list *list) {
    struct value sum = make_integer(0);
    for (long i = 0; i < list->count; i++)
        sum = apply_binary(T_PLUS, sum, list->items[i]);
    return sum;
}

DEFINE(run_sum) {
    return total(args[0].list);
}

DEFINE(run_mean) {
    return apply_binary(T_DIVIDE, total(args[0].list), make_integer(args[0].list->count));
}

/* The sample standard deviation. */
DEFINE(run_deviation) {
    const struct list *list = args[0].list;
    if (list->count < 2)
        fail("a deviation needs two numbers", "");
    double mean = run_mean(args, 1).real, squares = 0;
    for (long i = 0; i < list->count; i++) {
        double distance = as_real(list->items[i]) - mean;
        squares += distance * distance;
    }
    return make_real(sqrt(squares / (list->count - 1)));
}

/* Of the arguments, or of the items when there is only one argument. */
static struct value extreme(const struct value *args, int count, int direction) {
    struct value candidates = count == 1 ? args[0] : make_list(args, count);
    if (length_of(candidates) == 0)
        fail("there is nothing to choose from", "");
    struct value best = item_at(candidates, 0);
    for (long i = 1; i < length_of(candidates); i++) {
        struct value candidate = item_at(candidates, i);
        if (compare(candidate, best) == direction)
            best = candidate;
    }
    return best;
}

DEFINE(run_min) {
    return extreme(args, count, -1);
}

DEFINE(run_max) {
    return extreme(args, count, 1);
}

/* Every run draws the same numbers, from 0 up to but not including the argument. */
DEFINE(run_random) {
    static uint64_t state = 1;
    if (args[0].integer <= 0)
        fail("random needs a positive limit", "");
    state = state * 6364136223846793005ul + 1442695040888963407ul;
    return make_integer((state >> 24) % args[0].integer);
}

const struct builtin number_library[] = {
    {"number", "s", run_number},
    {"real", "n", run_real},
    {"floor", "n", run_floor},
    {"round", "n|i", run_round},
    {"abs", "n", run_abs},
    {"sqrt", "n", run_sqrt},
    {"gcd", "ii", run_gcd},
    {"sum", "l", run_sum},
    {"mean", "l", run_mean},
    {"deviation", "l", run_deviation},
    {"min", "a*", run_min},
    {"max", "a*", run_max},
    {"random", "i", run_random},
    {NULL, NULL, NULL},
};
