/* polyfit DEGREE < POINTS: fit a polynomial to lines of "X Y" by least squares. */
#include "libc.h"

#define MAX_POINTS 256
#define MAX_TERMS 8

static double xs[MAX_POINTS], ys[MAX_POINTS];
static int points;

/* Modified Gram-Schmidt on the Vandermonde matrix, with y as one more column. Leaves the upper
 * triangle in r, and returns 0 when the columns are dependent. */
static int factor(int terms, double r[MAX_TERMS][MAX_TERMS + 1]) {
    static double column[MAX_TERMS + 1][MAX_POINTS];
    for (int i = 0; i < points; i++) {
        double power = 1;
        for (int k = 0; k < terms; k++, power *= xs[i])
            column[k][i] = power;
        column[terms][i] = ys[i];
    }
    for (int k = 0; k < terms; k++) {
        double squares = 0;
        for (int i = 0; i < points; i++)
            squares += column[k][i] * column[k][i];
        r[k][k] = sqrt(squares);
        if (r[k][k] < 1e-10)
            return 0;
        for (int i = 0; i < points; i++)
            column[k][i] /= r[k][k];
        for (int j = k + 1; j <= terms; j++) {
            r[k][j] = 0;
            for (int i = 0; i < points; i++)
                r[k][j] += column[k][i] * column[j][i];
            for (int i = 0; i < points; i++)
                column[j][i] -= r[k][j] * column[k][i];
        }
    }
    return 1;
}

static void back_substitute(int terms, double r[MAX_TERMS][MAX_TERMS + 1], double *coefficients) {
    for (int k = terms - 1; k >= 0; k--) {
        double rest = r[k][terms];
        for (int j = k + 1; j < terms; j++)
            rest -= r[k][j] * coefficients[j];
        coefficients[k] = rest / r[k][k];
    }
}

static double evaluate(const double *coefficients, int terms, double x) {
    double y = 0;
    while (terms--)
        y = y * x + coefficients[terms];
    return y;
}

static void report_errors(const double *coefficients, int terms) {
    double mean = 0, total = 0, unexplained = 0, worst = 0;
    int worst_point = 0;
    for (int i = 0; i < points; i++) {
        double error = ys[i] - evaluate(coefficients, terms, xs[i]);
        unexplained += error * error;
        /* Welford's running mean and sum of squares. */
        double step = ys[i] - mean;
        mean += step / (i + 1);
        total += step * (ys[i] - mean);
        if (fabs(error) > fabs(worst)) {
            worst = error;
            worst_point = i;
        }
    }
    printf("rms error   %.6f\n", sqrt(unexplained / points));
    printf("worst error %+.6f at x = %g\n", worst, xs[worst_point]);
    if (total > 0)
        printf("r squared   %.6f\n", 1 - unexplained / total);
}

int main(int argc, char **argv) {
    long degree = argc == 2 ? strtol(argv[1], NULL, 10) : -1;
    if (degree < 0 || degree >= MAX_TERMS) {
        fputs("usage: polyfit DEGREE < POINTS, with a degree from 0 to 7\n", stderr);
        return 2;
    }
    while (points < MAX_POINTS && scanf("%lf %lf", &xs[points], &ys[points]) == 2)
        points++;
    int terms = degree + 1;
    double r[MAX_TERMS][MAX_TERMS + 1], coefficients[MAX_TERMS];
    if (points < terms || !factor(terms, r)) {
        fputs("polyfit: too few different points for that degree\n", stderr);
        return 1;
    }
    back_substitute(terms, r, coefficients);
    for (int k = 0; k < terms; k++)
        printf("x^%d %+.6e\n", k, coefficients[k]);
    report_errors(coefficients, terms);
    return 0;
}
