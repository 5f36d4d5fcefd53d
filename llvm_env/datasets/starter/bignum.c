/* bignum < EXPRESSION: a reverse Polish calculator for whole numbers of up to 1,152 digits.
 *
 * Operators: + - * / % ^, ! (factorial), g (greatest common divisor), d (duplicate), p (pop and
 * print). White space separates numbers. */
#include "libc.h"

#define BASE 1000000000u
#define MAX_LIMBS 128
#define MAX_DEPTH 16

/* The least significant limb comes first. Zero has no limbs. */
struct number {
    int size;
    uint32_t limb[MAX_LIMBS];
};

static struct number stack[MAX_DEPTH];
static int depth;

static _Noreturn void fail(const char *reason) {
    fprintf(stderr, "bignum: %s\n", reason);
    exit(1);
}

static uint32_t limb_at(const struct number *n, int i) {
    return i < n->size ? n->limb[i] : 0;
}

static void append_limb(struct number *n, uint32_t limb) {
    if (n->size == MAX_LIMBS)
        fail("the number is too large");
    n->limb[n->size++] = limb;
}

static void trim(struct number *n) {
    while (n->size > 0 && n->limb[n->size - 1] == 0)
        n->size--;
}

static int compare(const struct number *a, const struct number *b) {
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    for (int i = a->size - 1; i >= 0; i--)
        if (a->limb[i] != b->limb[i])
            return a->limb[i] < b->limb[i] ? -1 : 1;
    return 0;
}

/* n = n * factor + addend, both at most BASE. */
static void scale(struct number *n, uint32_t factor, uint32_t addend) {
    uint64_t carry = addend;
    for (int i = 0; i < n->size; i++) {
        carry += (uint64_t)n->limb[i] * factor;
        n->limb[i] = carry % BASE;
        carry /= BASE;
    }
    for (; carry; carry /= BASE)
        append_limb(n, carry % BASE);
    trim(n);
}

static struct number add(const struct number *a, const struct number *b) {
    struct number sum = {0};
    uint32_t carry = 0;
    for (int i = 0; i < a->size || i < b->size || carry; i++) {
        carry += limb_at(a, i) + limb_at(b, i);
        append_limb(&sum, carry % BASE);
        carry /= BASE;
    }
    return sum;
}

static void subtract(struct number *a, const struct number *b) {
    if (compare(a, b) < 0)
        fail("the difference is negative");
    uint32_t borrow = 0;
    for (int i = 0; i < a->size; i++) {
        uint32_t taken = limb_at(b, i) + borrow;
        borrow = a->limb[i] < taken;
        a->limb[i] = a->limb[i] + borrow * BASE - taken;
    }
    trim(a);
}

static struct number multiply(const struct number *a, const struct number *b) {
    struct number product = {0};
    for (int i = b->size - 1; i >= 0; i--) {
        struct number row = *a;
        scale(&row, b->limb[i], 0);
        scale(&product, BASE, 0);
        product = add(&product, &row);
    }
    return product;
}

/* Long division, one decimal digit at a time. */
static struct number divide(const struct number *a, const struct number *b, struct number *rest) {
    struct number quotient = {0};
    if (b->size == 0)
        fail("division by zero");
    rest->size = 0;
    for (int i = a->size - 1; i >= 0; i--) {
        for (uint32_t place = BASE / 10; place; place /= 10) {
            uint32_t digit = 0;
            scale(rest, 10, a->limb[i] / place % 10);
            for (; compare(rest, b) >= 0; digit++)
                subtract(rest, b);
            scale(&quotient, 10, digit);
        }
    }
    return quotient;
}

static uint32_t as_small(const struct number *n) {
    if (n->size > 1)
        fail("the operand is too large");
    return limb_at(n, 0);
}

static struct number power(struct number base, uint32_t exponent) {
    struct number result = {1, {1}};
    for (; exponent; exponent >>= 1) {
        if (exponent & 1)
            result = multiply(&result, &base);
        if (exponent > 1)
            base = multiply(&base, &base);
    }
    return result;
}

static struct number gcd(struct number a, struct number b) {
    while (b.size) {
        struct number rest;
        divide(&a, &b, &rest);
        a = b;
        b = rest;
    }
    return a;
}

static void push(struct number n) {
    if (depth == MAX_DEPTH)
        fail("the stack is full");
    stack[depth++] = n;
}

static struct number pop(void) {
    if (depth == 0)
        fail("the stack is empty");
    return stack[--depth];
}

static void print(const struct number *n) {
    printf("%u", n->size ? n->limb[n->size - 1] : 0);
    for (int i = n->size - 2; i >= 0; i--)
        printf("%09u", n->limb[i]);
    putchar('\n');
}

static void operate(int symbol) {
    struct number b = pop(), a, rest;
    if (strchr("+-*/%^g", symbol))
        a = pop();
    switch (symbol) {
    case '+':
        push(add(&a, &b));
        break;
    case '-':
        subtract(&a, &b);
        push(a);
        break;
    case '*':
        push(multiply(&a, &b));
        break;
    case '/':
        push(divide(&a, &b, &rest));
        break;
    case '%':
        divide(&a, &b, &rest);
        push(rest);
        break;
    case '^':
        push(power(a, as_small(&b)));
        break;
    case 'g':
        push(gcd(a, b));
        break;
    case '!':
        a = (struct number){1, {1}};
        for (uint32_t factor = as_small(&b); factor > 1; factor--)
            scale(&a, factor, 0);
        push(a);
        break;
    case 'd':
        push(b);
        push(b);
        break;
    case 'p':
        print(&b);
        break;
    default:
        fail("unknown operator");
    }
}

int main(void) {
    int c = getchar();
    while (c != EOF) {
        if (c >= '0' && c <= '9') {
            struct number n = {0};
            for (; c >= '0' && c <= '9'; c = getchar())
                scale(&n, 10, c - '0');
            push(n);
        } else {
            if (c > ' ')
                operate(c);
            c = getchar();
        }
    }
    return 0;
}
