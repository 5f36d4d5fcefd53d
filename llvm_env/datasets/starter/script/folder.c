/* Works out before the run what does not depend on it. */
#include "script.h"

static int is_literal(const struct node *node) {
    return node && node->kind == N_LITERAL;
}

/* A small integer, with which + - * cannot fail, even in code that never runs. */
static int is_small(const struct node *node) {
    return is_literal(node) && node->value.type == INTEGER && node->value.integer > -(1l << 31) &&
           node->value.integer < 1l << 31;
}

static void become_literal(struct node *node, struct value value) {
    *node =
        (struct node){.kind = N_LITERAL, .line = node->line, .value = value, .next = node->next};
}

/* Without a replacement, the node becomes an empty block. */
static void become(struct node *node, const struct node *replacement) {
    struct node *next = node->next;
    *node = replacement ? *replacement : (struct node){.kind = N_BLOCK, .line = node->line};
    node->next = next;
}

static int cannot_fail(const struct node *node) {
    const struct node *a = node->first, *b = node->second;
    switch (node->operation) {
    case T_EQUAL:
    case T_UNEQUAL:
        return is_literal(a) && is_literal(b);
    case T_PLUS:
        if (is_literal(a) && is_literal(b) && a->value.type == STRING && b->value.type == STRING)
            return 1;
        return is_small(a) && is_small(b);
    case T_DIVIDE:
    case T_FLOOR_DIVIDE:
    case T_MODULO:
        return is_small(a) && is_small(b) && b->value.integer != 0;
    case T_SHIFT_LEFT:
    case T_SHIFT_RIGHT:
        return is_small(a) && is_small(b) && b->value.integer >= 0 && b->value.integer < 32;
    case T_POWER:
    case T_IN:
        return 0;
    default:
        return is_small(a) && is_small(b);
    }
}

static void fold_one(struct node *node) {
    if (!is_literal(node->first))
        return;
    struct value first = node->first->value;
    switch (node->kind) {
    case N_UNARY:
        if (node->operation == T_NOT || first.type == REAL || is_small(node->first))
            become_literal(node, apply_unary(node->operation, first));
        break;
    case N_BINARY:
        if (cannot_fail(node))
            become_literal(node, apply_binary(node->operation, first, node->second->value));
        break;
    case N_LOGICAL:
        become(node, is_true(first) == (node->operation == T_OR) ? node->first : node->second);
        break;
    case N_CHOICE:
    case N_IF:
        become(node, is_true(first) ? node->second : node->third);
        break;
    case N_WHILE:
        if (!is_true(first))
            become(node, NULL);
        break;
    default:
        break;
    }
}

void fold(struct node *node) {
    for (; node; node = node->next) {
        fold(node->first);
        fold(node->second);
        fold(node->third);
        fold_one(node);
        if (node->kind == N_RETURN || node->kind == N_BREAK || node->kind == N_CONTINUE)
            node->next = NULL;
    }
}
