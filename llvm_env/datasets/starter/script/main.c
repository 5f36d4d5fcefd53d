/* script [-d] FILE: run a program in the language of inputs/; -d first lists its bytecode. */
#include "script.h"

#define MEMORY_LIMIT (256ul << 20)

/* Scripts are short-lived, so memory is only given back at the end. */
struct allocation {
    struct allocation *previous;
    long payload[];
};

static struct allocation *allocations;
static size_t allocated;
int current_line;

_Noreturn void fail(const char *reason, const char *detail) {
    fprintf(stderr, "script: line %d: %s%s\n", current_line, reason, detail);
    exit(1);
}

void *allocate(size_t size) {
    struct allocation *block = NULL;
    allocated += sizeof *block + size;
    if (allocated <= MEMORY_LIMIT)
        block = calloc(1, sizeof *block + size);
    if (!block)
        fail("out of memory", "");
    block->previous = allocations;
    allocations = block;
    return block->payload;
}

void *enlarge(const void *old, size_t old_size, size_t new_size) {
    void *larger = allocate(new_size);
    if (old_size)
        memcpy(larger, old, old_size);
    return larger;
}

static void free_everything(void) {
    while (allocations) {
        struct allocation *block = allocations;
        allocations = block->previous;
        free(block);
    }
}

static struct value read_source(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        fail("cannot open ", path);
    struct buffer source = {0};
    char chunk[512];
    for (size_t size; (size = fread(chunk, 1, sizeof chunk, file)) > 0;)
        add_bytes(&source, chunk, size);
    fclose(file);
    return buffer_string(&source);
}

int main(int argc, char **argv) {
    int listing = argc == 3 && strcmp(argv[1], "-d") == 0;
    if (argc != 2 + listing) {
        fputs("usage: script [-d] FILE\n", stderr);
        return 2;
    }
    define_builtins(container_library);
    define_builtins(number_library);
    define_builtins(text_library);
    struct node *tree = parse(read_source(argv[argc - 1]).string->text);
    fold(tree);
    struct value program = compile(tree);
    if (listing)
        disassemble(program.function);
    call(program, NULL, 0);
    free_everything();
    return 0;
}
