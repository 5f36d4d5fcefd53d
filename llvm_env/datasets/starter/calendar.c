/* calendar < DATES: for each YYYY-MM-DD, print its weekday, its ISO week, its distance from that
 * year's Easter and from the date before it, and a calendar of its month. */
#include "libc.h"

struct date {
    int year, month, day;
};

static const char *const month_names[12] = {
    "January", "February", "March",     "April",   "May",      "June",
    "July",    "August",   "September", "October", "November", "December",
};
static const char *const weekday_names[7] = {
    "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday",
};

static int is_leap(int year) {
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

static int month_length(int year, int month) {
    switch (month) {
    case 2:
        return 28 + is_leap(year);
    case 4:
    case 6:
    case 9:
    case 11:
        return 30;
    default:
        return 31;
    }
}

/* Days since Monday 1 January of the year 1, in the Gregorian calendar. */
static int day_number(int year, int month, int day) {
    int past = year - 1;
    int days = past * 365 + past / 4 - past / 100 + past / 400;
    while (--month > 0)
        days += month_length(year, month);
    return days + day - 1;
}

/* A week belongs to the year that holds its Thursday. */
static int iso_week(int days, int *year) {
    int thursday = days - days % 7 + 3;
    if (thursday < day_number(*year, 1, 1))
        --*year;
    else if (thursday >= day_number(*year + 1, 1, 1))
        ++*year;
    return (thursday - day_number(*year, 1, 1)) / 7 + 1;
}

/* The Sunday after the first ecclesiastical full moon on or after 21 March. */
static int easter(int year) {
    int golden = year % 19, century = year / 100;
    int moon = (19 * golden + 15 + century - century / 4 - (8 * century + 13) / 25) % 30;
    if (moon == 29 || (moon == 28 && golden > 10))
        moon--;
    int full_moon = day_number(year, 3, 21) + moon;
    return full_moon + 7 - (full_moon + 1) % 7;
}

static void print_month(struct date date) {
    int column = day_number(date.year, date.month, 1) % 7;
    int length = month_length(date.year, date.month);
    for (int weekday = 0; weekday < 7; weekday++)
        printf(" %.2s ", weekday_names[weekday]);
    printf("\n%*s", 4 * column, "");
    for (int day = 1; day <= length; day++) {
        printf(day == date.day ? "[%2d]" : " %2d ", day);
        if (++column % 7 == 0 || day == length)
            putchar('\n');
    }
}

int main(void) {
    struct date date;
    int previous = -1;
    while (scanf("%4d-%2d-%2d", &date.year, &date.month, &date.day) == 3) {
        if (date.year < 1583 || date.month < 1 || date.month > 12 || date.day < 1 ||
            date.day > month_length(date.year, date.month)) {
            printf("%d-%02d-%02d is not a Gregorian date\n", date.year, date.month, date.day);
            continue;
        }
        int days = day_number(date.year, date.month, date.day);
        int week_year = date.year, week = iso_week(days, &week_year);
        printf("%s %d %s %d, %d-W%02d, Easter %+d", weekday_names[days % 7], date.day,
               month_names[date.month - 1], date.year, week_year, week, days - easter(date.year));
        if (previous >= 0)
            printf(", previous date %+d", days - previous);
        putchar('\n');
        print_month(date);
        previous = days;
    }
    return 0;
}
