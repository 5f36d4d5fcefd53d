/* Built-in functions on lists and maps. */
#include "script.h"

static struct value items_of(struct value container) {
    struct value items = make_list(NULL, 0);
    for (long i = 0; i < length_of(container); i++)
        append(items.list, item_at(container, i));
    return items;
}

DEFINE(run_len) {
    return make_integer(length_of(args[0]));
}

DEFINE(run_list) {
    return items_of(args[0]);
}

DEFINE(run_values) {
    return make_list(args[0].map->values.items, args[0].map->values.count);
}

DEFINE(run_get) {
    const struct value *found = map_find(args[0].map, args[1]);
    return found ? *found : count > 2 ? args[2] : nil;
}

DEFINE(run_range) {
    long from = count > 1 ? args[0].integer : 0, to = args[count > 1].integer;
    long step = count > 2 ? args[2].integer : 1;
    if (step == 0)
        fail("a range needs a step", "");
    struct value numbers = make_list(NULL, 0);
    while (step > 0 ? from < to : from > to) {
        append(numbers.list, make_integer(from));
        if (__builtin_add_overflow(from, step, &from))
            break;
    }
    return numbers;
}

DEFINE(run_push) {
    for (int i = 1; i < count; i++)
        append(args[0].list, args[i]);
    return args[0];
}

DEFINE(run_insert) {
    struct list *list = args[0].list;
    long position = checked_index(args[1], list->count + 1);
    append(list, nil);
    memmove(list->items + position + 1, list->items + position,
            (list->count - 1 - position) * sizeof *list->items);
    list->items[position] = args[2];
    return args[0];
}

DEFINE(run_pop) {
    struct value key = count > 1 ? args[1] : make_integer(-1);
    struct value removed = get_item(args[0], key);
    if (args[0].type == MAP) {
        map_remove(args[0].map, key);
    } else if (args[0].type == LIST) {
        struct list *list = args[0].list;
        for (long i = checked_index(key, list->count) + 1; i < list->count; i++)
            list->items[i - 1] = list->items[i];
        list->count--;
    } else {
        fail("a string cannot be changed", "");
    }
    return removed;
}

DEFINE(run_find) {
    long start = count > 2 ? checked_index(args[2], length_of(args[0]) + 1) : 0;
    return make_integer(position_of(args[0], args[1], start));
}

DEFINE(run_reversed) {
    struct value result = make_list(NULL, 0);
    for (long i = length_of(args[0]); i > 0; i--)
        append(result.list, item_at(args[0], i - 1));
    return result;
}

DEFINE(run_map) {
    struct value result = items_of(args[0]);
    for (long i = 0; i < result.list->count; i++)
        result.list->items[i] = call(args[1], &result.list->items[i], 1);
    return result;
}

DEFINE(run_filter) {
    struct value result = make_list(NULL, 0);
    for (long i = 0; i < length_of(args[0]); i++) {
        struct value item = item_at(args[0], i);
        if (is_true(call(args[1], &item, 1)))
            append(result.list, item);
    }
    return result;
}

DEFINE(run_reduce) {
    struct value pair[2] = {args[1]};
    for (long i = 0; i < length_of(args[0]); i++) {
        pair[1] = item_at(args[0], i);
        pair[0] = call(args[2], pair, 2);
    }
    return pair[0];
}

DEFINE(run_group) {
    struct value groups = make_map();
    for (long i = 0; i < length_of(args[0]); i++) {
        struct value item = item_at(args[0], i), key = call(args[1], &item, 1);
        struct value *group = map_find(groups.map, key);
        if (group)
            append(group->list, item);
        else
            map_set(groups.map, key, make_list(&item, 1));
    }
    return groups;
}

DEFINE(run_zip) {
    struct value rows = make_list(NULL, 0);
    for (long i = 0;; i++) {
        struct value row = make_list(NULL, 0);
        for (int column = 0; column < count; column++) {
            if (i >= length_of(args[column]))
                return rows;
            append(row.list, item_at(args[column], i));
        }
        append(rows.list, row);
    }
}

struct keyed {
    struct value key, item;
};

/* A bottom-up merge sort, which keeps equal keys in order. Returns the sorted array. */
static struct keyed *sort_by_key(struct keyed *from, long count) {
    struct keyed *to = allocate(count * sizeof *to);
    for (long width = 1; width < count; width *= 2) {
        for (long start = 0; start < count; start += 2 * width) {
            long middle = start + width < count ? start + width : count;
            long end = middle + width < count ? middle + width : count;
            for (long out = start, left = start, right = middle; out < end; out++) {
                if (left < middle &&
                    (right == end || compare(from[left].key, from[right].key) <= 0))
                    to[out] = from[left++];
                else
                    to[out] = from[right++];
            }
        }
        struct keyed *merged = to;
        to = from;
        from = merged;
    }
    return from;
}

DEFINE(run_sorted) {
    struct value result = items_of(args[0]);
    struct list *list = result.list;
    struct keyed *entries = allocate(list->count * sizeof *entries);
    for (long i = 0; i < list->count; i++) {
        entries[i].item = list->items[i];
        entries[i].key = count > 1 ? call(args[1], &list->items[i], 1) : list->items[i];
    }
    entries = sort_by_key(entries, list->count);
    for (long i = 0; i < list->count; i++)
        list->items[i] = entries[i].item;
    return result;
}

const struct builtin container_library[] = {
    {"len", "a", run_len},
    {"list", "a", run_list},
    {"values", "m", run_values},
    {"get", "ma|a", run_get},
    {"range", "i|ii", run_range},
    {"push", "la*", run_push},
    {"insert", "lia", run_insert},
    {"pop", "a|a", run_pop},
    {"find", "aa|i", run_find},
    {"reversed", "a", run_reversed},
    {"map", "aa", run_map},
    {"filter", "aa", run_filter},
    {"reduce", "aaa", run_reduce},
    {"group", "aa", run_group},
    {"zip", "a*", run_zip},
    {"sorted", "a|a", run_sorted},
    {NULL, NULL, NULL},
};
