/* routes < ROADS: from lines of "TOWN TOWN LENGTH", print the shortest routes from the first
 * town, the most central town, and the cheapest set of roads that keeps the towns connected. */
#include "libc.h"

#define MAX_TOWNS 64
#define MAX_ROADS 512
#define UNREACHABLE 1000000000

struct road {
    int from, to, length;
};

static char names[MAX_TOWNS][24];
static struct road roads[MAX_ROADS];
static int towns, road_count;
static int distance[MAX_TOWNS][MAX_TOWNS];
static int next_stop[MAX_TOWNS][MAX_TOWNS];

static _Noreturn void fail(const char *reason) {
    fprintf(stderr, "routes: %s\n", reason);
    exit(2);
}

static int town_number(const char *name) {
    for (int town = 0; town < towns; town++)
        if (strcmp(names[town], name) == 0)
            return town;
    if (towns == MAX_TOWNS)
        fail("too many towns");
    strcpy(names[towns], name);
    return towns++;
}

static void read_roads(void) {
    char from[24], to[24];
    int length;
    while (scanf("%23s %23s %6d", from, to, &length) == 3) {
        if (road_count == MAX_ROADS || length <= 0)
            fail("too many roads, or a length that is not positive");
        struct road *road = &roads[road_count++];
        road->from = town_number(from);
        road->to = town_number(to);
        road->length = length;
    }
    if (road_count == 0)
        fail("no roads");
}

static void offer(int from, int to, int length, int first_stop) {
    if (length < distance[from][to]) {
        distance[from][to] = length;
        next_stop[from][to] = first_stop;
    }
}

/* Floyd-Warshall. */
static void find_routes(void) {
    for (int a = 0; a < towns; a++)
        for (int b = 0; b < towns; b++)
            distance[a][b] = a == b ? 0 : UNREACHABLE;
    for (const struct road *road = roads; road < roads + road_count; road++) {
        offer(road->from, road->to, road->length, road->to);
        offer(road->to, road->from, road->length, road->from);
    }
    for (int via = 0; via < towns; via++)
        for (int a = 0; a < towns; a++)
            for (int b = 0; b < towns; b++)
                offer(a, b, distance[a][via] + distance[via][b], next_stop[a][via]);
}

static void print_route(int from, int to) {
    if (distance[from][to] == UNREACHABLE) {
        printf("    - no route to %s\n", names[to]);
        return;
    }
    printf("%5d %s", distance[from][to], names[from]);
    while (from != to) {
        from = next_stop[from][to];
        printf(" > %s", names[from]);
    }
    putchar('\n');
}

static void print_centre(void) {
    int centre = -1, radius = UNREACHABLE;
    for (int a = 0; a < towns; a++) {
        int farthest = 0;
        for (int b = 0; b < towns; b++)
            if (distance[a][b] > farthest)
                farthest = distance[a][b];
        if (farthest < radius) {
            radius = farthest;
            centre = a;
        }
    }
    if (centre < 0)
        puts("no centre: the network is in pieces");
    else
        printf("centre: %s, within %d of every town\n", names[centre], radius);
}

static int by_length(const void *left, const void *right) {
    const struct road *a = left, *b = right;
    if (a->length != b->length)
        return a->length - b->length;
    return a->from != b->from ? a->from - b->from : a->to - b->to;
}

static int leader_of(int *leader, int town) {
    if (leader[town] != town)
        leader[town] = leader_of(leader, leader[town]);
    return leader[town];
}

/* Kruskal. */
static void print_spanning_forest(void) {
    int leader[MAX_TOWNS], total = 0;
    for (int town = 0; town < towns; town++)
        leader[town] = town;
    qsort(roads, road_count, sizeof roads[0], by_length);
    for (int i = 0; i < road_count; i++) {
        struct road road = roads[i];
        int a = leader_of(leader, road.from), b = leader_of(leader, road.to);
        if (a == b)
            continue;
        leader[a] = b;
        total += road.length;
        printf("keep %s - %s\n", names[road.from], names[road.to]);
    }
    printf("kept length: %d\n", total);
}

int main(void) {
    read_roads();
    find_routes();
    for (int town = 1; town < towns; town++)
        print_route(0, town);
    print_centre();
    print_spanning_forest();
    return 0;
}
