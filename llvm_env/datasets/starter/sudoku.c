/* sudoku < GRID: solve a grid of 81 digits and dots, and say whether the solution is unique. */
#include "libc.h"

#define CELLS 81
#define ALL_DIGITS 0x3feu

struct board {
    uint8_t cell[CELLS];
    /* Bit d is set when digit d is taken. */
    uint32_t row[9], column[9], box[9];
};

static struct board solution;
static int solutions;
static long placements;

static int box_of(int cell) {
    return cell / 27 * 3 + cell % 9 / 3;
}

static uint32_t candidates(const struct board *board, int cell) {
    return ALL_DIGITS &
           ~(board->row[cell / 9] | board->column[cell % 9] | board->box[box_of(cell)]);
}

/* Places a digit in an empty cell, or takes it back. */
static void toggle(struct board *board, int cell, int digit) {
    uint32_t bit = 1u << digit;
    board->cell[cell] ^= digit;
    board->row[cell / 9] ^= bit;
    board->column[cell % 9] ^= bit;
    board->box[box_of(cell)] ^= bit;
}

static int count_bits(uint32_t bits) {
    int count = 0;
    for (; bits; bits &= bits - 1)
        count++;
    return count;
}

/* The empty cell with the fewest candidates, or -1 on a full board. */
static int tightest_cell(const struct board *board) {
    int best = -1, fewest = 10;
    for (int cell = 0; cell < CELLS && fewest > 1; cell++) {
        if (board->cell[cell])
            continue;
        int count = count_bits(candidates(board, cell));
        if (count < fewest) {
            fewest = count;
            best = cell;
        }
    }
    return best;
}

static void solve(struct board *board) {
    int cell = tightest_cell(board);
    if (cell < 0) {
        if (solutions++ == 0)
            solution = *board;
        return;
    }
    uint32_t allowed = candidates(board, cell);
    for (int digit = 1; digit <= 9 && solutions < 2; digit++) {
        if (allowed >> digit & 1) {
            placements++;
            toggle(board, cell, digit);
            solve(board);
            toggle(board, cell, digit);
        }
    }
}

static int read_board(struct board *board) {
    int cell = 0, c;
    while (cell < CELLS && (c = getchar()) != EOF) {
        if (c >= '1' && c <= '9') {
            if (!(candidates(board, cell) >> (c - '0') & 1))
                return 0;
            toggle(board, cell++, c - '0');
        } else if (c == '.' || c == '0') {
            cell++;
        }
    }
    return cell == CELLS;
}

static void print_board(const struct board *board) {
    for (int cell = 0; cell < CELLS; cell++) {
        if (cell == 27 || cell == 54)
            puts("------+-------+------");
        printf("%d%s", board->cell[cell], cell % 9 == 8 ? "\n" : cell % 3 == 2 ? " | " : " ");
    }
}

int main(void) {
    struct board board = {0};
    if (!read_board(&board)) {
        fputs("sudoku: the grid is incomplete or contradicts itself\n", stderr);
        return 2;
    }
    solve(&board);
    if (solutions == 0) {
        puts("no solution");
        return 1;
    }
    print_board(&solution);
    printf("%s, %ld placements\n", solutions == 1 ? "unique" : "not unique", placements);
    return 0;
}
