/* The stack machine that runs bytecode. */
#include "script.h"

#define STACK_SIZE 8192
#define MAX_CALL_DEPTH 500

struct global globals[MAX_GLOBALS];
static int global_count;

static struct value stack[STACK_SIZE];
static struct value *top = stack;
static int call_depth;

int global_slot(struct value name) {
    for (int slot = 0; slot < global_count; slot++)
        if (equal(globals[slot].name, name))
            return slot;
    if (global_count == MAX_GLOBALS)
        fail("too many global variables", "");
    globals[global_count].name = name;
    return global_count++;
}

void define_builtins(const struct builtin *builtins) {
    for (; builtins->name; builtins++) {
        struct global *global = &globals[global_slot(make_text(builtins->name))];
        global->value = (struct value){.type = BUILTIN, .builtin = builtins};
        global->defined = 1;
    }
}

static struct value *defined_global(int slot) {
    if (!globals[slot].defined)
        fail("unknown variable ", globals[slot].name.string->text);
    return &globals[slot].value;
}

static void push(struct value value) {
    if (top == stack + STACK_SIZE)
        fail("the stack is full", "");
    *top++ = value;
}

/* Replaces the topmost values with the one that was computed from them. */
static void replace(int count, struct value result) {
    top -= count;
    push(result);
}

static int fits(char letter, struct value value) {
    switch (letter) {
    case 'i':
        return value.type == INTEGER;
    case 'n':
        return is_number(value);
    case 's':
        return value.type == STRING;
    case 'l':
        return value.type == LIST;
    case 'm':
        return value.type == MAP;
    default:
        return 1;
    }
}

static void check_arguments(const struct builtin *builtin, const struct value *args, int count) {
    const char *letter = builtin->signature;
    int optional = 0;
    for (int i = 0; i < count && *letter != '*'; i++, letter++) {
        if (*letter == '|') {
            optional = 1;
            letter++;
        }
        if (*letter == '\0')
            fail("too many arguments for ", builtin->name);
        if (!fits(*letter, args[i]))
            fail("wrong type of argument for ", builtin->name);
    }
    if (!optional && *letter && *letter != '|' && *letter != '*')
        fail("too few arguments for ", builtin->name);
}

static struct value build_map(const struct value *entries, int count) {
    struct value result = make_map();
    for (int i = 0; i < count; i += 2)
        map_set(result.map, entries[i], entries[i + 1]);
    return result;
}

static struct value execute(const struct function *function, struct value *locals) {
    for (int counter = 0;;) {
        struct instruction instruction = function->code[counter++];
        int operand = instruction.operand;
        current_line = instruction.line;
        switch (instruction.opcode) {
        case OP_CONSTANT:
            push(function->constants.items[operand]);
            break;
        case OP_POP:
            top -= operand;
            break;
        case OP_COPY_TWO:
            push(top[-2]);
            push(top[-2]);
            break;
        case OP_GET_LOCAL:
            push(locals[operand]);
            break;
        case OP_SET_LOCAL:
            locals[operand] = *--top;
            break;
        case OP_GET_GLOBAL:
            push(*defined_global(operand));
            break;
        case OP_SET_GLOBAL:
            *defined_global(operand) = *--top;
            break;
        case OP_DEFINE_GLOBAL:
            globals[operand].value = *--top;
            globals[operand].defined = 1;
            break;
        case OP_GET_ITEM:
            replace(2, get_item(top[-2], top[-1]));
            break;
        case OP_SET_ITEM:
            set_item(top[-3], top[-2], top[-1]);
            top -= 3;
            break;
        case OP_SLICE:
            replace(3, slice(top[-3], top[-2], top[-1]));
            break;
        case OP_LIST:
            replace(operand, make_list(top - operand, operand));
            break;
        case OP_MAP:
            replace(operand, build_map(top - operand, operand));
            break;
        case OP_UNARY:
            replace(1, apply_unary(operand, top[-1]));
            break;
        case OP_BINARY:
            replace(2, apply_binary(operand, top[-2], top[-1]));
            break;
        case OP_JUMP:
            counter = operand;
            break;
        case OP_JUMP_UNLESS:
            if (!is_true(*--top))
                counter = operand;
            break;
        case OP_AND:
        case OP_OR:
            if (is_true(top[-1]) == (instruction.opcode == OP_OR))
                counter = operand;
            else
                top--;
            break;
        case OP_NEXT:
            if (top[-1].integer < length_of(top[-2]))
                push(item_at(top[-2], top[-1].integer++));
            else
                counter = operand;
            break;
        case OP_CALL:
            replace(operand + 1, call(top[-operand - 1], top - operand, operand));
            break;
        case OP_RETURN:
            return top[-1];
        }
    }
}

struct value call(struct value callee, const struct value *args, int count) {
    if (callee.type == BUILTIN) {
        check_arguments(callee.builtin, args, count);
        return callee.builtin->run(args, count);
    }
    if (callee.type != FUNCTION)
        fail("this type cannot be called: ", type_names[callee.type]);
    if (count != callee.function->arity)
        fail("wrong number of arguments for ", callee.function->name.string->text);
    if (++call_depth > MAX_CALL_DEPTH)
        fail("too much recursion in ", callee.function->name.string->text);
    struct value *locals = top;
    int caller_line = current_line;
    for (int i = 0; i < callee.function->local_count; i++)
        push(i < count ? args[i] : nil);
    struct value result = execute(callee.function, locals);
    top = locals;
    current_line = caller_line;
    call_depth--;
    return result;
}
