/* Tokens to a syntax tree, by recursive descent and precedence climbing. */
#include "script.h"

enum { NOT_PRECEDENCE = 3, NEGATION_PRECEDENCE = 11 };

static const int precedences[TOKEN_KINDS] = {
    [T_OR] = 1,         [T_AND] = 2,         [T_EQUAL] = 4,   [T_UNEQUAL] = 4,
    [T_LESS] = 4,       [T_AT_MOST] = 4,     [T_GREATER] = 4, [T_AT_LEAST] = 4,
    [T_IN] = 4,         [T_BIT_OR] = 5,      [T_BIT_XOR] = 6, [T_BIT_AND] = 7,
    [T_SHIFT_LEFT] = 8, [T_SHIFT_RIGHT] = 8, [T_PLUS] = 9,    [T_MINUS] = 9,
    [T_TIMES] = 10,     [T_DIVIDE] = 10,     [T_MODULO] = 10, [T_FLOOR_DIVIDE] = 10,
    [T_POWER] = 12,
};

struct parser {
    const char *cursor;
    int line, nesting;
    struct token token;
};

static struct node *parse_expression(struct parser *parser);
static struct node *parse_statement(struct parser *parser);

static struct token advance(struct parser *parser) {
    struct token passed = parser->token;
    parser->token = next_token(&parser->cursor, &parser->line);
    return passed;
}

static int accept(struct parser *parser, enum token_kind kind) {
    if (parser->token.kind != kind || parser->token.updates)
        return 0;
    advance(parser);
    return 1;
}

static struct token expect(struct parser *parser, enum token_kind kind) {
    if (parser->token.kind != kind)
        fail("expected ", spellings[kind]);
    return advance(parser);
}

static void nest(struct parser *parser) {
    if (++parser->nesting > MAX_NESTING)
        fail("the program is nested too deeply", "");
}

static struct node *new_node(struct parser *parser, enum node_kind kind, struct node *first) {
    struct node *node = allocate(sizeof *node);
    node->kind = kind;
    node->line = parser->token.line;
    node->first = first;
    return node;
}

static struct node *leaf(struct parser *parser, enum node_kind kind, struct value value) {
    struct node *node = new_node(parser, kind, NULL);
    node->value = value;
    return node;
}

static struct node *parse_name(struct parser *parser) {
    return leaf(parser, N_NAME, expect(parser, T_NAME).value);
}

/* A map's entry is two nodes. A bare name as its key stands for a string. */
static struct node *parse_entry(struct parser *parser) {
    struct node *key = parser->token.kind == T_NAME ? leaf(parser, N_LITERAL, advance(parser).value)
                                                    : parse_expression(parser);
    expect(parser, T_COLON);
    key->next = parse_expression(parser);
    return key;
}

static struct node *parse_items(struct parser *parser, enum token_kind closer,
                                struct node *(*parse_item)(struct parser *)) {
    struct node *items = NULL, **link = &items;
    while (!accept(parser, closer)) {
        *link = parse_item(parser);
        while (*link)
            link = &(*link)->next;
        if (parser->token.kind != closer)
            expect(parser, T_COMMA);
    }
    return items;
}

static struct node *parse_statements(struct parser *parser, enum token_kind closer) {
    struct node *block = new_node(parser, N_BLOCK, NULL);
    for (struct node **link = &block->first; !accept(parser, closer); link = &(*link)->next)
        *link = parse_statement(parser);
    return block;
}

static struct node *parse_block(struct parser *parser) {
    expect(parser, T_OPEN_CURLY);
    return parse_statements(parser, T_CLOSE_CURLY);
}

/* The body is a block, or one expression that is returned. */
static struct node *parse_function(struct parser *parser, struct value name) {
    struct node *function = leaf(parser, N_FUNCTION, name);
    expect(parser, T_OPEN);
    function->first = parse_items(parser, T_CLOSE, parse_name);
    if (parser->token.kind == T_OPEN_CURLY)
        function->second = parse_block(parser);
    else
        function->second = new_node(parser, N_RETURN, parse_expression(parser));
    return function;
}

static struct node *parse_primary(struct parser *parser) {
    struct token token = advance(parser);
    struct node *inner;
    switch (token.kind) {
    case T_LITERAL:
        return leaf(parser, N_LITERAL, token.value);
    case T_NAME:
        return leaf(parser, N_NAME, token.value);
    case T_OPEN:
        inner = parse_expression(parser);
        expect(parser, T_CLOSE);
        return inner;
    case T_OPEN_SQUARE:
        return new_node(parser, N_LIST, parse_items(parser, T_CLOSE_SQUARE, parse_expression));
    case T_OPEN_CURLY:
        return new_node(parser, N_MAP, parse_items(parser, T_CLOSE_CURLY, parse_entry));
    case T_FN:
        return parse_function(parser, make_text("(unnamed)"));
    default:
        current_line = token.line;
        fail("expected an expression before ", spellings[token.kind]);
    }
}

static struct node *parse_unless(struct parser *parser, enum token_kind follower) {
    return parser->token.kind == follower ? leaf(parser, N_LITERAL, nil) : parse_expression(parser);
}

static struct node *parse_postfix(struct parser *parser) {
    struct node *node = parse_primary(parser);
    for (;;) {
        if (accept(parser, T_OPEN)) {
            node = new_node(parser, N_CALL, node);
            node->second = parse_items(parser, T_CLOSE, parse_expression);
        } else if (accept(parser, T_DOT)) {
            node = new_node(parser, N_INDEX, node);
            node->second = leaf(parser, N_LITERAL, expect(parser, T_NAME).value);
        } else if (accept(parser, T_OPEN_SQUARE)) {
            node = new_node(parser, N_INDEX, node);
            node->second = parse_unless(parser, T_COLON);
            if (accept(parser, T_COLON)) {
                node->kind = N_SLICE;
                node->third = parse_unless(parser, T_CLOSE_SQUARE);
            }
            expect(parser, T_CLOSE_SQUARE);
        } else {
            return node;
        }
    }
}

static struct node *parse_operators(struct parser *parser, int weakest) {
    struct node *node;
    enum token_kind operation = parser->token.kind;
    nest(parser);
    if (accept(parser, T_NOT) || accept(parser, T_MINUS)) {
        int precedence = operation == T_NOT ? NOT_PRECEDENCE : NEGATION_PRECEDENCE;
        node = new_node(parser, N_UNARY, parse_operators(parser, precedence));
        node->operation = operation;
    } else {
        node = parse_postfix(parser);
    }
    while (precedences[parser->token.kind] >= weakest && !parser->token.updates) {
        operation = advance(parser).kind;
        int logical = operation == T_AND || operation == T_OR;
        node = new_node(parser, logical ? N_LOGICAL : N_BINARY, node);
        node->operation = operation;
        node->second = parse_operators(parser, precedences[operation] + (operation != T_POWER));
    }
    parser->nesting--;
    return node;
}

static struct node *parse_expression(struct parser *parser) {
    struct node *node = parse_operators(parser, 1);
    if (accept(parser, T_QUESTION)) {
        nest(parser);
        node = new_node(parser, N_CHOICE, node);
        node->second = parse_expression(parser);
        expect(parser, T_COLON);
        node->third = parse_expression(parser);
        parser->nesting--;
    }
    return node;
}

static struct node *parse_simple_statement(struct parser *parser) {
    struct node *node;
    if (accept(parser, T_LET)) {
        node = leaf(parser, N_LET, expect(parser, T_NAME).value);
        expect(parser, T_ASSIGN);
        node->first = parse_expression(parser);
    } else if (accept(parser, T_RETURN)) {
        node = new_node(parser, N_RETURN, parse_unless(parser, T_SEMICOLON));
    } else if (accept(parser, T_BREAK)) {
        node = new_node(parser, N_BREAK, NULL);
    } else if (accept(parser, T_CONTINUE)) {
        node = new_node(parser, N_CONTINUE, NULL);
    } else {
        node = new_node(parser, N_DISCARD, parse_expression(parser));
        if (parser->token.kind == T_ASSIGN || parser->token.updates) {
            if (node->first->kind != N_NAME && node->first->kind != N_INDEX)
                fail("only a variable or an item can be assigned", "");
            node->kind = N_ASSIGN;
            node->operation = advance(parser).kind;
            node->second = parse_expression(parser);
        }
    }
    expect(parser, T_SEMICOLON);
    return node;
}

static struct node *parse_statement(struct parser *parser) {
    struct node *node;
    nest(parser);
    if (accept(parser, T_FN)) {
        node = leaf(parser, N_LET, expect(parser, T_NAME).value);
        node->first = parse_function(parser, node->value);
        if (node->first->second->kind == N_RETURN)
            expect(parser, T_SEMICOLON);
    } else if (accept(parser, T_IF)) {
        node = new_node(parser, N_IF, parse_expression(parser));
        node->second = parse_block(parser);
        if (accept(parser, T_ELSE))
            node->third =
                parser->token.kind == T_IF ? parse_statement(parser) : parse_block(parser);
    } else if (accept(parser, T_WHILE)) {
        node = new_node(parser, N_WHILE, parse_expression(parser));
        node->second = parse_block(parser);
    } else if (accept(parser, T_FOR)) {
        node = leaf(parser, N_FOR, expect(parser, T_NAME).value);
        expect(parser, T_IN);
        node->first = parse_expression(parser);
        node->second = parse_block(parser);
    } else {
        node = parse_simple_statement(parser);
    }
    parser->nesting--;
    return node;
}

struct node *parse(const char *source) {
    struct parser parser = {.cursor = source, .line = 1};
    advance(&parser);
    return parse_statements(&parser, T_END);
}
