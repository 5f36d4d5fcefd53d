/* What the operators do. Integer arithmetic never wraps: an overflow is an error. */
#include "script.h"

static _Noreturn void overflow(enum token_kind operation) {
    fail("integer overflow in ", spellings[operation]);
}

static long integer_power(long base, long exponent) {
    long result = 1;
    for (; exponent; exponent >>= 1) {
        if (exponent & 1 && __builtin_mul_overflow(result, base, &result))
            overflow(T_POWER);
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base))
            overflow(T_POWER);
    }
    return result;
}

static double real_power(double base, long exponent) {
    double result = 1;
    if (exponent < 0) {
        if (base == 0)
            fail("division by zero", "");
        base = 1 / base;
    }
    for (; exponent; exponent /= 2, base *= base)
        if (exponent % 2)
            result *= base;
    return result;
}

static long integer_arithmetic(enum token_kind operation, long a, long b) {
    long result = 0;
    int overflowed = 0;
    switch (operation) {
    case T_PLUS:
        overflowed = __builtin_add_overflow(a, b, &result);
        break;
    case T_MINUS:
        overflowed = __builtin_sub_overflow(a, b, &result);
        break;
    case T_TIMES:
        overflowed = __builtin_mul_overflow(a, b, &result);
        break;
    default:
        if (b == 0)
            fail("division by zero", "");
        if (b == -1)
            return operation == T_MODULO ? 0 : integer_arithmetic(T_MINUS, 0, a);
        /* The quotient rounds down, so the remainder has the sign of the divisor. */
        int adjust = a % b != 0 && (a < 0) != (b < 0);
        result = operation == T_MODULO ? a % b + adjust * b : a / b - adjust;
    }
    if (overflowed)
        overflow(operation);
    return result;
}

static double real_arithmetic(enum token_kind operation, double a, double b) {
    if (operation == T_PLUS)
        return a + b;
    if (operation == T_MINUS)
        return a - b;
    if (operation == T_TIMES)
        return a * b;
    if (b == 0)
        fail("division by zero", "");
    if (operation == T_DIVIDE)
        return a / b;
    if (operation == T_FLOOR_DIVIDE)
        return floor(a / b);
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static long shift(enum token_kind operation, long a, long count) {
    if (count < 0 || count > 62)
        fail("a shift must be from 0 to 62", "");
    return integer_arithmetic(operation == T_SHIFT_LEFT ? T_TIMES : T_FLOOR_DIVIDE, a, 1l << count);
}

static struct value concatenate(struct value a, struct value b) {
    if (a.type == STRING) {
        struct buffer joined = {0};
        add_value(&joined, a, 0);
        add_value(&joined, b, 0);
        return buffer_string(&joined);
    }
    struct value joined = make_list(a.list->items, a.list->count);
    for (long i = 0; i < b.list->count; i++)
        append(joined.list, b.list->items[i]);
    return joined;
}

static struct value repeat(struct value sequence, long times) {
    if (length_of(sequence) == 0)
        times = 0;
    if (sequence.type == STRING) {
        struct buffer repeated = {0};
        for (; times > 0; times--)
            add_value(&repeated, sequence, 0);
        return buffer_string(&repeated);
    }
    struct value repeated = make_list(NULL, 0);
    for (; times > 0; times--)
        for (long i = 0; i < sequence.list->count; i++)
            append(repeated.list, sequence.list->items[i]);
    return repeated;
}

struct value apply_unary(enum token_kind operation, struct value operand) {
    if (operation == T_NOT)
        return make_boolean(!is_true(operand));
    if (operand.type == INTEGER)
        return make_integer(integer_arithmetic(T_MINUS, 0, operand.integer));
    return make_real(-as_real(operand));
}

struct value apply_binary(enum token_kind operation, struct value a, struct value b) {
    int is_sequence = a.type == STRING || a.type == LIST;
    switch (operation) {
    case T_EQUAL:
        return make_boolean(equal(a, b));
    case T_UNEQUAL:
        return make_boolean(!equal(a, b));
    case T_LESS:
        return make_boolean(compare(a, b) < 0);
    case T_AT_MOST:
        return make_boolean(compare(a, b) <= 0);
    case T_GREATER:
        return make_boolean(compare(a, b) > 0);
    case T_AT_LEAST:
        return make_boolean(compare(a, b) >= 0);
    case T_IN:
        return make_boolean(b.type == MAP ? map_find(b.map, a) != NULL : position_of(b, a, 0) >= 0);
    case T_BIT_AND:
        return make_integer(as_integer(a) & as_integer(b));
    case T_BIT_OR:
        return make_integer(as_integer(a) | as_integer(b));
    case T_BIT_XOR:
        return make_integer(as_integer(a) ^ as_integer(b));
    case T_SHIFT_LEFT:
    case T_SHIFT_RIGHT:
        return make_integer(shift(operation, as_integer(a), as_integer(b)));
    case T_POWER:
        if (a.type == INTEGER && as_integer(b) >= 0)
            return make_integer(integer_power(a.integer, b.integer));
        return make_real(real_power(as_real(a), as_integer(b)));
    default:
        break;
    }
    if (is_sequence && operation == T_PLUS && a.type == b.type)
        return concatenate(a, b);
    if (is_sequence && operation == T_TIMES)
        return repeat(a, as_integer(b));
    if (a.type == INTEGER && b.type == INTEGER && operation != T_DIVIDE)
        return make_integer(integer_arithmetic(operation, a.integer, b.integer));
    return make_real(real_arithmetic(operation, as_real(a), as_real(b)));
}
