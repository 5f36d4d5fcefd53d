/* A syntax tree to bytecode. Variables outside every block are global. A function sees the globals
 * and its own variables, not those of the function around it. */
#include "script.h"

#define MAX_LOCALS 64

struct loop {
    int start;
    int breaks; /* a chain through the operands of the jumps, which ends with -1 */
};

struct compiler {
    const struct compiler *enclosing;
    struct function *function;
    struct loop *loop;
    struct value locals[MAX_LOCALS];
    int local_count, block_depth;
};

static void compile_node(struct compiler *compiler, const struct node *node);

static int emit(struct compiler *compiler, enum opcode opcode, int operand) {
    struct function *function = compiler->function;
    if (function->code_length == function->code_capacity) {
        function->code_capacity = 2 * function->code_capacity + 32;
        function->code = enlarge(function->code, function->code_length * sizeof *function->code,
                                 function->code_capacity * sizeof *function->code);
    }
    function->code[function->code_length] = (struct instruction){opcode, operand, current_line};
    return function->code_length++;
}

/* Points a chain of jumps at the next instruction. */
static void land(struct compiler *compiler, int jump) {
    while (jump >= 0) {
        struct instruction *instruction = &compiler->function->code[jump];
        jump = instruction->operand;
        instruction->operand = compiler->function->code_length;
    }
}

static void emit_constant(struct compiler *compiler, struct value value) {
    struct list *constants = &compiler->function->constants;
    long index = 0;
    /* Reals are not shared, since 0.0 equals -0.0. */
    while (index < constants->count &&
           (value.type == REAL || constants->items[index].type != value.type ||
            !equal(constants->items[index], value)))
        index++;
    if (index == constants->count)
        append(constants, value);
    emit(compiler, OP_CONSTANT, index);
}

static int declare(struct compiler *compiler, struct value name) {
    if (compiler->local_count == MAX_LOCALS)
        fail("too many variables in ", compiler->function->name.string->text);
    compiler->locals[compiler->local_count++] = name;
    if (compiler->local_count > compiler->function->local_count)
        compiler->function->local_count = compiler->local_count;
    return compiler->local_count - 1;
}

static int find_local(const struct compiler *compiler, struct value name) {
    int slot = compiler->local_count - 1;
    while (slot >= 0 && !equal(compiler->locals[slot], name))
        slot--;
    return slot;
}

static void emit_variable(struct compiler *compiler, struct value name, int stores) {
    int slot = find_local(compiler, name);
    if (slot >= 0) {
        emit(compiler, stores ? OP_SET_LOCAL : OP_GET_LOCAL, slot);
        return;
    }
    for (const struct compiler *outer = compiler->enclosing; outer; outer = outer->enclosing)
        if (find_local(outer, name) >= 0)
            fail("a function cannot use the outer variable ", name.string->text);
    emit(compiler, stores ? OP_SET_GLOBAL : OP_GET_GLOBAL, global_slot(name));
}

static int compile_each(struct compiler *compiler, const struct node *node) {
    int count = 0;
    for (; node; node = node->next, count++)
        compile_node(compiler, node);
    return count;
}

static struct value compile_function(const struct compiler *enclosing, struct value name,
                                     const struct node *parameters, const struct node *body) {
    struct compiler compiler = {.enclosing = enclosing, .block_depth = enclosing != NULL};
    compiler.function = allocate(sizeof *compiler.function);
    compiler.function->name = name;
    for (; parameters; parameters = parameters->next) {
        if (find_local(&compiler, parameters->value) >= 0)
            fail("two parameters are called ", parameters->value.string->text);
        compiler.function->arity = declare(&compiler, parameters->value) + 1;
    }
    compile_each(&compiler, body);
    emit_constant(&compiler, nil);
    emit(&compiler, OP_RETURN, 0);
    return (struct value){.type = FUNCTION, .function = compiler.function};
}

static void compile_assignment(struct compiler *compiler, const struct node *node) {
    const struct node *target = node->first;
    int updates = node->operation != T_ASSIGN;
    if (target->kind == N_INDEX) {
        compile_node(compiler, target->first);
        compile_node(compiler, target->second);
        if (updates) {
            emit(compiler, OP_COPY_TWO, 0);
            emit(compiler, OP_GET_ITEM, 0);
        }
    } else if (updates) {
        emit_variable(compiler, target->value, 0);
    }
    compile_node(compiler, node->second);
    if (updates)
        emit(compiler, OP_BINARY, node->operation);
    if (target->kind == N_INDEX)
        emit(compiler, OP_SET_ITEM, 0);
    else
        emit_variable(compiler, target->value, 1);
}

static void compile_branches(struct compiler *compiler, const struct node *node) {
    compile_node(compiler, node->first);
    int skip = emit(compiler, OP_JUMP_UNLESS, -1);
    compile_node(compiler, node->second);
    if (node->third) {
        int done = emit(compiler, OP_JUMP, -1);
        land(compiler, skip);
        compile_node(compiler, node->third);
        skip = done;
    }
    land(compiler, skip);
}

/* A for loop keeps its container and its position on the stack. */
static void compile_loop(struct compiler *compiler, const struct node *node) {
    struct loop loop = {.start = compiler->function->code_length}, *outer = compiler->loop;
    compile_node(compiler, node->first);
    if (node->kind == N_FOR) {
        emit_constant(compiler, make_integer(0));
        loop.start = loop.breaks = emit(compiler, OP_NEXT, -1);
        emit(compiler, OP_SET_LOCAL, declare(compiler, node->value));
    } else {
        loop.breaks = emit(compiler, OP_JUMP_UNLESS, -1);
    }
    compiler->loop = &loop;
    compile_node(compiler, node->second);
    compiler->loop = outer;
    emit(compiler, OP_JUMP, loop.start);
    land(compiler, loop.breaks);
    if (node->kind == N_FOR) {
        emit(compiler, OP_POP, 2);
        compiler->local_count--;
    }
}

static void compile_node(struct compiler *compiler, const struct node *node) {
    int outer_line = current_line, outer_locals = compiler->local_count, jump;
    current_line = node->line;
    switch (node->kind) {
    case N_LITERAL:
        emit_constant(compiler, node->value);
        break;
    case N_NAME:
        emit_variable(compiler, node->value, 0);
        break;
    case N_UNARY:
        compile_node(compiler, node->first);
        emit(compiler, OP_UNARY, node->operation);
        break;
    case N_BINARY:
        compile_node(compiler, node->first);
        compile_node(compiler, node->second);
        emit(compiler, OP_BINARY, node->operation);
        break;
    case N_LOGICAL:
        compile_node(compiler, node->first);
        jump = emit(compiler, node->operation == T_AND ? OP_AND : OP_OR, -1);
        compile_node(compiler, node->second);
        land(compiler, jump);
        break;
    case N_CHOICE:
    case N_IF:
        compile_branches(compiler, node);
        break;
    case N_CALL:
        compile_node(compiler, node->first);
        emit(compiler, OP_CALL, compile_each(compiler, node->second));
        break;
    case N_INDEX:
    case N_SLICE:
        compile_node(compiler, node->first);
        compile_node(compiler, node->second);
        compile_each(compiler, node->third);
        emit(compiler, node->kind == N_SLICE ? OP_SLICE : OP_GET_ITEM, 0);
        break;
    case N_LIST:
    case N_MAP:
        emit(compiler, node->kind == N_LIST ? OP_LIST : OP_MAP,
             compile_each(compiler, node->first));
        break;
    case N_FUNCTION:
        emit_constant(compiler, compile_function(compiler, node->value, node->first, node->second));
        break;
    case N_LET:
        compile_node(compiler, node->first);
        if (compiler->block_depth == 0)
            emit(compiler, OP_DEFINE_GLOBAL, global_slot(node->value));
        else
            emit(compiler, OP_SET_LOCAL, declare(compiler, node->value));
        break;
    case N_ASSIGN:
        compile_assignment(compiler, node);
        break;
    case N_DISCARD:
    case N_RETURN:
        compile_node(compiler, node->first);
        emit(compiler, node->kind == N_RETURN ? OP_RETURN : OP_POP, node->kind == N_DISCARD);
        break;
    case N_BLOCK:
        compiler->block_depth++;
        compile_each(compiler, node->first);
        compiler->block_depth--;
        compiler->local_count = outer_locals;
        break;
    case N_WHILE:
    case N_FOR:
        compile_loop(compiler, node);
        break;
    case N_BREAK:
    case N_CONTINUE:
        if (!compiler->loop)
            fail("outside a loop: ", node->kind == N_BREAK ? "break" : "continue");
        if (node->kind == N_BREAK)
            compiler->loop->breaks = emit(compiler, OP_JUMP, compiler->loop->breaks);
        else
            emit(compiler, OP_JUMP, compiler->loop->start);
        break;
    }
    current_line = outer_line;
}

struct value compile(const struct node *program) {
    return compile_function(NULL, make_text("(program)"), NULL, program->first);
}

void disassemble(const struct function *function) {
    static const char *const names[] = {
        "constant", "pop", "copy-two", "get-local", "set-local", "get-global", "set-global",
        "define-global", "get-item", "set-item", "slice", "list", "map", "unary", "binary", "jump",
        "jump-unless", "and", "or", "next", "call", "return",
    };
    printf("%s: %d parameters, %d variables\n", function->name.string->text, function->arity,
           function->local_count);
    for (int i = 0; i < function->code_length; i++) {
        struct instruction instruction = function->code[i];
        struct buffer operand = {0};
        if (instruction.opcode == OP_CONSTANT)
            add_value(&operand, function->constants.items[instruction.operand], 1);
        else if (instruction.opcode >= OP_GET_GLOBAL && instruction.opcode <= OP_DEFINE_GLOBAL)
            add_value(&operand, globals[instruction.operand].name, 0);
        else if (instruction.opcode == OP_UNARY || instruction.opcode == OP_BINARY)
            add_text(&operand, spellings[instruction.operand]);
        else
            add_value(&operand, make_integer(instruction.operand), 0);
        printf("%4d  line %-3d %-13s %s\n", i, instruction.line, names[instruction.opcode],
               buffer_string(&operand).string->text);
    }
    for (long i = 0; i < function->constants.count; i++)
        if (function->constants.items[i].type == FUNCTION)
            disassemble(function->constants.items[i].function);
}
