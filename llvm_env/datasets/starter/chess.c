/* chess < PROBLEMS: for each line "DEPTH FEN", list the legal moves, count the move sequences of
 * up to DEPTH plies (perft), and look for a forced mate within them. */
#include "libc.h"

#define MAX_MOVES 1024
#define NO_SQUARE (-1)

/* A square is 16 * rank + file, so a step off the board sets a bit of 0x88. White's pieces are
 * capital letters, and an empty square is 0. */
struct position {
    char board[128];
    int white_to_move;
    int castling; /* bits 0 to 3: K, Q, k, q */
    int en_passant;
};

struct move {
    int from, to;
    char promotion;
};

struct move_list {
    int count;
    struct move moves[MAX_MOVES];
};

static const int knight_steps[8] = {-33, -31, -18, -14, 14, 18, 31, 33};
/* Four straight steps, then four diagonal ones. */
static const int king_steps[8] = {-16, -1, 1, 16, -17, -15, 15, 17};

static int on_board(int square) {
    return square >= 0 && !(square & 0x88);
}

static int is_white(char piece) {
    return piece >= 'A' && piece <= 'Z';
}

static char coloured(char kind, int white) {
    return white ? kind - 'a' + 'A' : kind;
}

static char piece_at(const struct position *position, int square) {
    return on_board(square) ? position->board[square] : 0;
}

static int is_attacked(const struct position *position, int square, int by_white) {
    int behind = by_white ? square - 16 : square + 16;
    char pawn = coloured('p', by_white);
    if (piece_at(position, behind - 1) == pawn || piece_at(position, behind + 1) == pawn)
        return 1;
    for (int i = 0; i < 8; i++) {
        int from = square + king_steps[i];
        if (piece_at(position, square + knight_steps[i]) == coloured('n', by_white) ||
            piece_at(position, from) == coloured('k', by_white))
            return 1;
        while (on_board(from) && !position->board[from])
            from += king_steps[i];
        char slider = piece_at(position, from);
        if (slider == coloured('q', by_white) || slider == coloured(i < 4 ? 'r' : 'b', by_white))
            return 1;
    }
    return 0;
}

static int in_check(const struct position *position, int white) {
    for (int square = 0; square < 128; square++)
        if (position->board[square] == coloured('k', white))
            return is_attacked(position, square, !white);
    return 0;
}

static int rights_lost_at(int square) {
    int rights = square % 16 == 4 ? 3 : square % 16 == 7 ? 1 : square % 16 == 0 ? 2 : 0;
    return square / 16 == 0 ? rights : square / 16 == 7 ? rights << 2 : 0;
}

static struct position after(const struct position *position, struct move move) {
    struct position next = *position;
    char piece = next.board[move.from], kind = piece | 0x20;
    int step = move.to - move.from;
    next.board[move.from] = 0;
    next.board[move.to] = move.promotion ? coloured(move.promotion, is_white(piece)) : piece;
    if (kind == 'p' && move.to == position->en_passant)
        next.board[move.from / 16 * 16 + move.to % 16] = 0;
    if (kind == 'k' && (step == 2 || step == -2)) {
        int corner = step > 0 ? move.from + 3 : move.from - 4;
        next.board[move.from + step / 2] = next.board[corner];
        next.board[corner] = 0;
    }
    next.en_passant = kind == 'p' && (step == 32 || step == -32) ? move.from + step / 2 : NO_SQUARE;
    next.castling &= ~(rights_lost_at(move.from) | rights_lost_at(move.to));
    next.white_to_move = !position->white_to_move;
    return next;
}

static void add_if_legal(const struct position *position, struct move move,
                         struct move_list *list) {
    struct position next = after(position, move);
    if (list->count < MAX_MOVES && !in_check(&next, position->white_to_move))
        list->moves[list->count++] = move;
}

static void add_pawn_move(const struct position *position, int from, int to,
                          struct move_list *list) {
    if (to / 16 != 0 && to / 16 != 7) {
        add_if_legal(position, (struct move){from, to, 0}, list);
        return;
    }
    for (const char *kind = "qrbn"; *kind; kind++)
        add_if_legal(position, (struct move){from, to, *kind}, list);
}

static void add_pawn_moves(const struct position *position, int from, struct move_list *list) {
    int white = position->white_to_move, forward = white ? 16 : -16, ahead = from + forward;
    if (on_board(ahead) && !position->board[ahead]) {
        add_pawn_move(position, from, ahead, list);
        if (from / 16 == (white ? 1 : 6) && !position->board[ahead + forward])
            add_pawn_move(position, from, ahead + forward, list);
    }
    for (int to = ahead - 1; to <= ahead + 1; to += 2) {
        char victim = piece_at(position, to);
        if (victim ? is_white(victim) != white : on_board(to) && to == position->en_passant)
            add_pawn_move(position, from, to, list);
    }
}

static void add_piece_moves(const struct position *position, int from, struct move_list *list) {
    char kind = position->board[from] | 0x20;
    for (int i = kind == 'b' ? 4 : 0; i < (kind == 'r' ? 4 : 8); i++) {
        int step = kind == 'n' ? knight_steps[i] : king_steps[i];
        for (int to = from + step; on_board(to); to += step) {
            char victim = position->board[to];
            if (!victim || is_white(victim) != position->white_to_move)
                add_if_legal(position, (struct move){from, to, 0}, list);
            if (victim || kind == 'n' || kind == 'k')
                break;
        }
    }
}

static void add_castling(const struct position *position, struct move_list *list) {
    int white = position->white_to_move, king = white ? 0x04 : 0x74;
    int rights = white ? position->castling : position->castling >> 2;
    for (int side = 0; side < 2; side++) {
        int step = side ? -1 : 1, clear = rights >> side & 1;
        for (int distance = 1; distance <= 2 + side; distance++)
            clear = clear && !position->board[king + distance * step];
        if (clear && !is_attacked(position, king, !white) &&
            !is_attacked(position, king + step, !white))
            add_if_legal(position, (struct move){king, king + 2 * step, 0}, list);
    }
}

static void find_moves(const struct position *position, struct move_list *list) {
    list->count = 0;
    for (int square = 0; square < 128; square++) {
        char piece = position->board[square];
        if (!piece || is_white(piece) != position->white_to_move)
            continue;
        if ((piece | 0x20) == 'p')
            add_pawn_moves(position, square, list);
        else
            add_piece_moves(position, square, list);
    }
    add_castling(position, list);
}

static long perft(const struct position *position, int depth) {
    struct move_list list;
    find_moves(position, &list);
    if (depth == 1)
        return list.count;
    long total = 0;
    for (int i = 0; i < list.count; i++) {
        struct position next = after(position, list.moves[i]);
        total += perft(&next, depth - 1);
    }
    return total;
}

/* Whether the side to move is mated now, or within `plies` whatever it does. */
static int is_lost(const struct position *position, int plies);

static int find_mate(const struct position *position, int plies, struct move *winner) {
    struct move_list list;
    find_moves(position, &list);
    for (int i = 0; i < list.count; i++) {
        struct position next = after(position, list.moves[i]);
        if (is_lost(&next, plies - 1)) {
            *winner = list.moves[i];
            return 1;
        }
    }
    return 0;
}

static int is_lost(const struct position *position, int plies) {
    int checked = in_check(position, position->white_to_move);
    if (plies < 2 && !checked)
        return 0;
    struct move_list list;
    find_moves(position, &list);
    for (int i = 0; i < list.count; i++) {
        struct position next = after(position, list.moves[i]);
        struct move reply;
        if (plies < 2 || !find_mate(&next, plies - 1, &reply))
            return 0;
    }
    return list.count > 0 || checked;
}

static int read_position(struct position *position) {
    char placement[80], side, rights[5], target[3];
    if (scanf("%79s %c %4s %2s", placement, &side, rights, target) != 4)
        return 0;
    *position = (struct position){.white_to_move = side == 'w', .en_passant = NO_SQUARE};
    int rank = 7, file = 0;
    for (const char *c = placement; *c; c++) {
        if (*c == '/' && file == 8 && rank > 0) {
            rank--;
            file = 0;
        } else if (*c >= '1' && *c <= '8') {
            file += *c - '0';
        } else if (file < 8 && strchr("pnbrqkPNBRQK", *c)) {
            position->board[16 * rank + file++] = *c;
        } else {
            return 0;
        }
    }
    for (int i = 0; i < 4; i++)
        if (strchr(rights, "KQkq"[i]) && position->board[i < 2 ? 0x04 : 0x74] == "KKkk"[i])
            position->castling |= 1 << i;
    if (target[0] >= 'a' && target[0] <= 'h' && (target[1] == '3' || target[1] == '6'))
        position->en_passant = 16 * (target[1] - '1') + target[0] - 'a';
    return rank == 0 && file == 8;
}

static void print_move(struct move move) {
    printf(" %c%d%c%d", 'a' + move.from % 16, 1 + move.from / 16, 'a' + move.to % 16,
           1 + move.to / 16);
    if (move.promotion)
        putchar(move.promotion);
}

static void analyse(const struct position *position, int depth) {
    struct move_list list;
    find_moves(position, &list);
    printf("%s:", position->white_to_move ? "white" : "black");
    for (int i = 0; i < list.count; i++)
        print_move(list.moves[i]);
    if (list.count == 0)
        printf(in_check(position, position->white_to_move) ? " checkmate" : " stalemate");
    printf("\n  perft");
    for (int plies = 1; plies <= depth; plies++)
        printf(" %ld", perft(position, plies));
    for (int plies = 1; plies <= depth; plies += 2) {
        struct move winner;
        if (find_mate(position, plies, &winner)) {
            printf("\n  mate in %d by", plies / 2 + 1);
            print_move(winner);
            break;
        }
    }
    putchar('\n');
}

int main(void) {
    struct position position;
    for (int depth; scanf("%1d", &depth) == 1;) {
        if (!read_position(&position)) {
            fputs("chess: expected the first four fields of a FEN\n", stderr);
            return 2;
        }
        analyse(&position, depth);
    }
    return 0;
}
