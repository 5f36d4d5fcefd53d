/* A small scripting language: lexer -> parser -> constant folder -> bytecode -> stack machine. */
#ifndef SCRIPT_H
#define SCRIPT_H

#include "libc.h"

#define MAX_GLOBALS 256
#define MAX_NESTING 100

enum type { NIL, BOOLEAN, INTEGER, REAL, STRING, LIST, MAP, FUNCTION, BUILTIN };

struct value {
    enum type type;
    union {
        long integer; /* also a boolean, as 0 or 1 */
        double real;
        const struct string *string;
        struct list *list;
        struct map *map;
        const struct function *function;
        const struct builtin *builtin;
    };
};

struct string {
    long length;
    char text[]; /* ends with a zero byte */
};

struct list {
    long count, capacity;
    struct value *items;
};

/* Keys keep the order of their insertion. A slot holds an index into them plus one, or 0. */
struct map {
    struct list keys, values;
    long slot_count;
    long *slots;
};

struct buffer {
    long length, capacity;
    char *text;
};

enum token_kind {
    T_END, T_NAME, T_LITERAL,
    /* Keywords, then symbols with the longer ones first: the order of `spellings`. */
    T_AND, T_BREAK, T_CONTINUE, T_ELSE, T_FN, T_FOR, T_IF, T_IN, T_LET, T_NOT, T_OR, T_RETURN,
    T_WHILE,
    T_POWER, T_FLOOR_DIVIDE, T_SHIFT_LEFT, T_SHIFT_RIGHT, T_EQUAL, T_UNEQUAL, T_AT_MOST,
    T_AT_LEAST, T_PLUS, T_MINUS, T_TIMES, T_DIVIDE, T_MODULO, T_BIT_AND, T_BIT_OR, T_BIT_XOR,
    T_LESS, T_GREATER, T_ASSIGN, T_OPEN, T_CLOSE, T_OPEN_SQUARE, T_CLOSE_SQUARE, T_OPEN_CURLY,
    T_CLOSE_CURLY, T_COMMA, T_DOT, T_COLON, T_SEMICOLON, T_QUESTION,
    TOKEN_KINDS
};

struct token {
    enum token_kind kind;
    int line;
    int updates; /* an operator that is followed by "=", as in "+=" */
    struct value value;
};

enum node_kind {
    N_LITERAL, N_NAME, N_UNARY, N_BINARY, N_LOGICAL, N_CHOICE, N_CALL, N_INDEX, N_SLICE, N_LIST,
    N_MAP, N_FUNCTION,
    N_LET, N_ASSIGN, N_DISCARD, N_BLOCK, N_IF, N_WHILE, N_FOR, N_BREAK, N_CONTINUE, N_RETURN
};

struct node {
    enum node_kind kind;
    enum token_kind operation;
    int line;
    struct value value; /* a literal or a name */
    struct node *first, *second, *third;
    struct node *next; /* the following statement, argument or item */
};

enum opcode {
    OP_CONSTANT, OP_POP, OP_COPY_TWO, OP_GET_LOCAL, OP_SET_LOCAL, OP_GET_GLOBAL, OP_SET_GLOBAL,
    OP_DEFINE_GLOBAL, OP_GET_ITEM, OP_SET_ITEM, OP_SLICE, OP_LIST, OP_MAP, OP_UNARY, OP_BINARY,
    OP_JUMP, OP_JUMP_UNLESS, OP_AND, OP_OR, OP_NEXT, OP_CALL, OP_RETURN
};

struct instruction {
    enum opcode opcode;
    int operand, line;
};

struct function {
    struct value name;
    int arity, local_count, code_length, code_capacity;
    struct instruction *code;
    struct list constants;
};

struct builtin {
    const char *name;
    /* A letter an argument: i integer, n number, s string, l list, m map, a anything. Those after
     * "|" are optional, and a final "*" allows any more. */
    const char *signature;
    struct value (*run)(const struct value *args, int count);
};

/* Begins a built-in function. The machine has checked the arguments against its signature. */
#define DEFINE(name) \
    static struct value name(const struct value *args, __attribute__((unused)) int count)

struct global {
    struct value name, value;
    int defined;
};

/* main.c */
extern int current_line;
_Noreturn void fail(const char *reason, const char *detail);
void *allocate(size_t size);
void *enlarge(const void *old, size_t old_size, size_t new_size);

/* value.c */
extern const char *const type_names[];
extern const struct value nil;
struct value make_boolean(int truth);
struct value make_integer(long integer);
struct value make_real(double real);
struct value make_string(const char *text, long length);
struct value make_text(const char *text);
int is_number(struct value value);
int is_true(struct value value);
double as_real(struct value value);
long as_integer(struct value value);
int equal(struct value a, struct value b);
int compare(struct value a, struct value b);
void add_bytes(struct buffer *buffer, const char *text, long length);
void add_text(struct buffer *buffer, const char *text);
void add_value(struct buffer *buffer, struct value value, int quoted);
struct value buffer_string(const struct buffer *buffer);

/* containers.c */
struct value make_list(const struct value *items, long count);
struct value make_map(void);
void append(struct list *list, struct value item);
struct value *map_find(const struct map *map, struct value key);
void map_set(struct map *map, struct value key, struct value value);
void map_remove(struct map *map, struct value key);
long length_of(struct value container);
long checked_index(struct value index, long length);
struct value item_at(struct value container, long position);
struct value get_item(struct value container, struct value key);
void set_item(struct value container, struct value key, struct value value);
struct value slice(struct value container, struct value from, struct value to);
long position_of(struct value container, struct value wanted, long start);

/* operators.c */
struct value apply_unary(enum token_kind operation, struct value operand);
struct value apply_binary(enum token_kind operation, struct value a, struct value b);

/* lexer.c, parser.c, folder.c, compiler.c */
extern const char *const spellings[TOKEN_KINDS];
struct token next_token(const char **cursor, int *line);
struct node *parse(const char *source);
void fold(struct node *node);
struct value compile(const struct node *program);
void disassemble(const struct function *function);

/* machine.c */
extern struct global globals[MAX_GLOBALS];
int global_slot(struct value name);
void define_builtins(const struct builtin *builtins);
struct value call(struct value callee, const struct value *args, int count);

/* The libraries. Each table ends with a null name. */
extern const struct builtin container_library[], number_library[], text_library[];

#endif
