/* spread NUMBER...: print the mean of some numbers, and how far they lie from it.
 *
 * The program is correct. After -gvn, LLVM 10.0.0's -newgvn concludes that the second loop never
 * runs. That removes many instructions, so a search that only counts them chooses it. */
double atof(const char *text);
int printf(const char *format, ...);

double values[64];
int count;

double distance(double a, double b) {
    return a > b ? a - b : b - a;
}

void report(void) {
    double mean = 0, sum = 0, squares = 0, largest = 0;
    for (int i = 0; i < count; i++)
        mean += values[i] / count;
    for (int i = 0; i < count; i++) {
        double away = distance(values[i], mean);
        sum += away;
        squares += (values[i] - mean) * (values[i] - mean);
        if (away > largest)
            largest = away;
    }
    printf("mean %g, spread %g, variance %g, at most %g\n", mean, sum / count, squares / count,
           largest);
}

int main(int argc, char **argv) {
    for (; count < 64 && count + 1 < argc; count++)
        values[count] = atof(argv[count + 1]);
    report();
    return 0;
}
