/* Source text to tokens. */
#include "script.h"

const char *const spellings[TOKEN_KINDS] = {
    "the end", "a name", "a literal",
    "and", "break", "continue", "else", "fn", "for", "if", "in", "let", "not", "or", "return",
    "while",
    "**", "//", "<<", ">>", "==", "!=", "<=", ">=", "+", "-", "*", "/", "%", "&", "|", "^", "<",
    ">", "=", "(", ")", "[", "]", "{", "}", ",", ".", ":", ";", "?",
};

static int is_digit(char c) {
    return c >= '0' && c <= '9';
}

static int is_name_character(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || is_digit(c);
}

static int digit_value(char c) {
    if (is_digit(c))
        return c - '0';
    c |= 0x20;
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : 16;
}

static const char *skip_blanks(const char *at, int *line) {
    for (int in_comment = 0; *at; at++) {
        if (*at == '\n') {
            ++*line;
            in_comment = 0;
        } else if (*at == '#') {
            in_comment = 1;
        } else if (!in_comment && *at != ' ' && *at != '\t' && *at != '\r') {
            break;
        }
    }
    return at;
}

static const char *scan_number(const char *start, struct token *token) {
    const char *at = start;
    while (is_digit(*at))
        at++;
    if ((*at == '.' && is_digit(at[1])) || *at == 'e') {
        char *end;
        token->value = make_real(strtod(start, &end));
        return end;
    }
    int base = start[0] != '0' ? 10 : start[1] == 'x' ? 16 : start[1] == 'b' ? 2 : 10;
    long number = 0;
    for (at = base == 10 ? start : start + 2; digit_value(*at) < base; at++)
        if (__builtin_mul_overflow(number, (long)base, &number) ||
            __builtin_add_overflow(number, (long)digit_value(*at), &number))
            fail("the number is too large", "");
    token->value = make_integer(number);
    return at;
}

static const char *scan_string(const char *at, struct token *token) {
    struct buffer text = {0};
    for (at++; *at != '"'; at++) {
        char c = *at;
        if (c == '\0' || c == '\n')
            fail("the string has no end", "");
        if (c == '\\') {
            c = *++at;
            if (c == 'n' || c == 't') {
                c = c == 'n' ? '\n' : '\t';
            } else if (c == 'x' && digit_value(at[1]) < 16 && digit_value(at[2]) < 16) {
                c = (char)(digit_value(at[1]) * 16 + digit_value(at[2]));
                at += 2;
            } else if (c != '"' && c != '\\') {
                fail("unknown escape", "");
            }
        }
        add_bytes(&text, &c, 1);
    }
    token->value = buffer_string(&text);
    return at + 1;
}

static const char *scan_word(const char *start, struct token *token) {
    const char *end = start;
    while (is_name_character(*end))
        end++;
    token->value = make_string(start, end - start);
    const char *word = token->value.string->text;
    if (strcmp(word, "nil") == 0) {
        token->value = nil;
    } else if (strcmp(word, "true") == 0 || strcmp(word, "false") == 0) {
        token->value = make_boolean(word[0] == 't');
    } else {
        token->kind = T_NAME;
        for (enum token_kind kind = T_AND; kind <= T_WHILE; kind++)
            if (strcmp(word, spellings[kind]) == 0)
                token->kind = kind;
    }
    return end;
}

static const char *scan_symbol(const char *at, struct token *token) {
    for (enum token_kind kind = T_POWER; kind < TOKEN_KINDS; kind++) {
        size_t length = strlen(spellings[kind]);
        if (strncmp(at, spellings[kind], length) == 0) {
            int computes = kind <= T_SHIFT_RIGHT || (kind >= T_PLUS && kind <= T_BIT_XOR);
            token->kind = kind;
            token->updates = computes && at[length] == '=';
            return at + length + token->updates;
        }
    }
    fail("stray character ", make_string(at, 1).string->text);
}

struct token next_token(const char **cursor, int *line) {
    const char *at = skip_blanks(*cursor, line);
    struct token token = {.kind = T_LITERAL, .line = *line};
    current_line = *line;
    if (*at == '\0')
        token.kind = T_END;
    else if (is_digit(*at))
        at = scan_number(at, &token);
    else if (is_name_character(*at))
        at = scan_word(at, &token);
    else if (*at == '"')
        at = scan_string(at, &token);
    else
        at = scan_symbol(at, &token);
    *cursor = at;
    return token;
}
