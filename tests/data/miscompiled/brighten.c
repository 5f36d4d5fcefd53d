/* brighten STEP: add STEP to every sample of a row of pixels, and count the samples.
 *
 * The program is correct. LLVM 10.0.0 miscompiles it with the passes in sequence.txt:
 * -loop-reroll folds the two statements of the loop into one and doubles the number of
 * iterations, but leaves the counter's step at two, so the count comes out doubled. */
int atoi(const char *text);
int printf(const char *format, ...);

#define SAMPLES 64

int row[SAMPLES];

long brighten(int step) {
    long done = 0;
    do {
        row[done] += step;
        row[done + 1] += step;
        done += 2;
    } while (done < SAMPLES);
    return done;
}

int main(int argc, char **argv) {
    long done = brighten(argc > 1 ? atoi(argv[1]) : 1);
    printf("%ld samples, from %d to %d\n", done, row[0], row[SAMPLES - 1]);
    return 0;
}
