/* blur IN.pgm OUT.pgm: clean up a plain (P2) grey image. A median filter removes specks, a
 * binomial filter smooths it, and its contrast is stretched to the full range. */
#include "libc.h"

#define MAX_SIDE 1024

struct image {
    int width, height;
    uint8_t *pixels;
};

typedef int (*filter)(const struct image *image, int x, int y);

static _Noreturn void fail(const char *reason, const char *path) {
    fprintf(stderr, "blur: %s %s\n", reason, path);
    exit(1);
}

static struct image new_image(int width, int height) {
    struct image image = {width, height, calloc(width, height)};
    if (!image.pixels)
        fail("no memory for", "the image");
    return image;
}

static struct image read_image(const char *path) {
    int width, height, white;
    FILE *file = fopen(path, "r");
    if (!file || fscanf(file, "P2 %5d %5d %5d", &width, &height, &white) != 3)
        fail("no plain PGM image in", path);
    if (width < 1 || width > MAX_SIDE || height < 1 || height > MAX_SIDE || white < 1)
        fail("unsupported size in", path);
    struct image image = new_image(width, height);
    for (int i = 0; i < width * height; i++) {
        int grey;
        if (fscanf(file, "%5d", &grey) != 1 || grey < 0 || grey > white)
            fail("bad pixel in", path);
        image.pixels[i] = grey * 255 / white;
    }
    fclose(file);
    return image;
}

static void write_image(const struct image *image, const char *path) {
    FILE *file = fopen(path, "wb");
    if (!file)
        fail("cannot create", path);
    fprintf(file, "P5\n%d %d\n255\n", image->width, image->height);
    size_t rows = fwrite(image->pixels, image->width, image->height, file);
    if (fclose(file) != 0 || rows != (size_t)image->height)
        fail("cannot write", path);
}

static int clamp(int value, int limit) {
    return value < 0 ? 0 : value >= limit ? limit - 1 : value;
}

/* The border repeats outside the image. */
static int pixel(const struct image *image, int x, int y) {
    return image->pixels[clamp(y, image->height) * image->width + clamp(x, image->width)];
}

static int median(const struct image *image, int x, int y) {
    int sorted[9], count = 0;
    for (int dy = -1; dy <= 1; dy++) {
        for (int dx = -1; dx <= 1; dx++) {
            int grey = pixel(image, x + dx, y + dy), hole = count++;
            for (; hole > 0 && sorted[hole - 1] > grey; hole--)
                sorted[hole] = sorted[hole - 1];
            sorted[hole] = grey;
        }
    }
    return sorted[4];
}

static int binomial(const struct image *image, int x, int y) {
    static const int weights[5] = {1, 4, 6, 4, 1};
    int sum = 0;
    for (int row = 0; row < 5; row++)
        for (int column = 0; column < 5; column++)
            sum += weights[row] * weights[column] * pixel(image, x + column - 2, y + row - 2);
    return (sum + 128) / 256;
}

static void apply(struct image *image, filter compute) {
    struct image result = new_image(image->width, image->height);
    for (int y = 0; y < image->height; y++)
        for (int x = 0; x < image->width; x++)
            result.pixels[y * image->width + x] = compute(image, x, y);
    free(image->pixels);
    *image = result;
}

static void stretch_contrast(struct image *image) {
    uint8_t *end = image->pixels + image->width * image->height;
    int darkest = 255, lightest = 0;
    for (uint8_t *p = image->pixels; p < end; p++) {
        if (*p < darkest)
            darkest = *p;
        if (*p > lightest)
            lightest = *p;
    }
    printf("%d x %d, greys from %d to %d\n", image->width, image->height, darkest, lightest);
    if (darkest < lightest)
        for (uint8_t *p = image->pixels; p < end; p++)
            *p = (*p - darkest) * 255 / (lightest - darkest);
}

static void preview(const struct image *image) {
    for (int y = 0; y < image->height; y += 2) {
        for (int x = 0; x < image->width; x++)
            putchar(" .:-=+*#"[pixel(image, x, y) / 32]);
        putchar('\n');
    }
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: blur IN.pgm OUT.pgm\n", stderr);
        return 2;
    }
    struct image image = read_image(argv[1]);
    apply(&image, median);
    apply(&image, binomial);
    stretch_contrast(&image);
    write_image(&image, argv[2]);
    preview(&image);
    free(image.pixels);
    return 0;
}
