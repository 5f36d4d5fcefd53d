/* Lists and maps, and the indexing that they share with strings. */
#include "script.h"

struct value make_list(const struct value *items, long count) {
    struct list *list = allocate(sizeof *list);
    for (long i = 0; i < count; i++)
        append(list, items[i]);
    return (struct value){.type = LIST, .list = list};
}

struct value make_map(void) {
    return (struct value){.type = MAP, .map = allocate(sizeof(struct map))};
}

void append(struct list *list, struct value item) {
    if (list->count == list->capacity) {
        list->capacity = list->capacity ? 2 * list->capacity : 4;
        list->items = enlarge(list->items, list->count * sizeof item, list->capacity * sizeof item);
    }
    list->items[list->count++] = item;
}

static uint64_t hash(struct value key) {
    uint64_t mixed = 0;
    if (key.type == INTEGER || key.type == BOOLEAN) {
        mixed = key.integer;
    } else if (key.type == STRING) {
        for (long i = 0; i < key.string->length; i++)
            mixed = mixed * 131 + (uint8_t)key.string->text[i];
    } else {
        fail("this type cannot be a key: ", type_names[key.type]);
    }
    return mixed * 0x9e3779b97f4a7c15ul >> 32;
}

/* The slot that holds the key, or the free one where it belongs. */
static long *slot_for(const struct map *map, struct value key) {
    long at = hash(key) % map->slot_count;
    while (map->slots[at] && !equal(map->keys.items[map->slots[at] - 1], key))
        at = (at + 1) % map->slot_count;
    return &map->slots[at];
}

static void rebuild_slots(struct map *map) {
    memset(map->slots, 0, map->slot_count * sizeof(long));
    for (long i = 0; i < map->keys.count; i++)
        *slot_for(map, map->keys.items[i]) = i + 1;
}

struct value *map_find(const struct map *map, struct value key) {
    long index = map->slot_count ? *slot_for(map, key) : 0;
    return index ? &map->values.items[index - 1] : NULL;
}

void map_set(struct map *map, struct value key, struct value value) {
    if (2 * map->keys.count >= map->slot_count) {
        map->slot_count = 4 * map->keys.count + 8;
        map->slots = allocate(map->slot_count * sizeof(long));
        rebuild_slots(map);
    }
    long *slot = slot_for(map, key);
    if (*slot) {
        map->values.items[*slot - 1] = value;
        return;
    }
    append(&map->keys, key);
    append(&map->values, value);
    *slot = map->keys.count;
}

void map_remove(struct map *map, struct value key) {
    for (long i = *slot_for(map, key); i < map->keys.count; i++) {
        map->keys.items[i - 1] = map->keys.items[i];
        map->values.items[i - 1] = map->values.items[i];
    }
    map->values.count = --map->keys.count;
    rebuild_slots(map);
}

long length_of(struct value container) {
    switch (container.type) {
    case STRING:
        return container.string->length;
    case LIST:
        return container.list->count;
    case MAP:
        return container.map->keys.count;
    default:
        fail("this type has no items: ", type_names[container.type]);
    }
}

/* Negative indices count from the end. */
long checked_index(struct value index, long length) {
    long position = as_integer(index);
    if (position < -length || position >= length)
        fail("the index is out of range", "");
    return position < 0 ? position + length : position;
}

/* What a loop sees: a string's characters, a list's items or a map's keys. */
struct value item_at(struct value container, long position) {
    if (container.type == STRING)
        return make_string(container.string->text + position, 1);
    if (container.type == LIST)
        return container.list->items[position];
    return container.map->keys.items[position];
}

struct value get_item(struct value container, struct value key) {
    if (container.type != MAP)
        return item_at(container, checked_index(key, length_of(container)));
    const struct value *found = map_find(container.map, key);
    if (!found) {
        struct buffer shown = {0};
        add_value(&shown, key, 1);
        fail("no such key: ", buffer_string(&shown).string->text);
    }
    return *found;
}

void set_item(struct value container, struct value key, struct value value) {
    if (container.type == MAP)
        map_set(container.map, key, value);
    else if (container.type == LIST)
        container.list->items[checked_index(key, container.list->count)] = value;
    else
        fail("this type cannot be changed: ", type_names[container.type]);
}

static long slice_bound(struct value bound, long length, long otherwise) {
    if (bound.type == NIL)
        return otherwise;
    long position = as_integer(bound);
    if (position < 0)
        position += length;
    return position < 0 ? 0 : position > length ? length : position;
}

struct value slice(struct value container, struct value from, struct value to) {
    if (container.type == MAP)
        fail("a map cannot be sliced", "");
    long length = length_of(container);
    long start = slice_bound(from, length, 0), end = slice_bound(to, length, length);
    long count = end > start ? end - start : 0;
    if (container.type == STRING)
        return make_string(container.string->text + start, count);
    return make_list(count ? container.list->items + start : NULL, count);
}

/* The first position from `start` on of a substring or an item, or -1. */
long position_of(struct value container, struct value wanted, long start) {
    long length = length_of(container);
    if (container.type != STRING) {
        for (long i = start; i < length; i++)
            if (equal(item_at(container, i), wanted))
                return i;
        return -1;
    }
    if (wanted.type != STRING)
        fail("a string cannot hold this type: ", type_names[wanted.type]);
    for (long i = start; i + wanted.string->length <= length; i++)
        if (memcmp(container.string->text + i, wanted.string->text, wanted.string->length) == 0)
            return i;
    return -1;
}
