/* Reads the numbers out of rows of metrics that all have one layout. See `_parse_uniform` in rows.py.
 * In Python, most of the time would go to making an object for each. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* From here on, a whole number may be no float. */
static const double MAX_EXACT = 9007199254740992.0;
/* So many decimal digits fit into 64 bits. */
enum { MAX_DIGITS = 19 };

static bool is_digit(char c) { return '0' <= c && c <= '9'; }

/* Appends the digits at `text` to `*number`, and returns their end. */
static const char *read_digits(const char *text, uint64_t *number) {
    while (is_digit(*text)) *number = 10 * *number + (*text++ - '0');
    return text;
}

/* digits / 10^decimals, rounded as strtod does. The quotient has more bits than a double, and its
 * last says whether anything remains. So it is rounded just once, and powers of two are exact. */
static double scaled_down(uint64_t digits, int decimals) {
    if (!digits || !decimals) return digits;
    uint64_t fives = 1;
    for (int n = 0; n < decimals; n++) fives *= 5;
    int shift = __builtin_clzll(digits) + 63 - __builtin_clzll(fives);
    unsigned __int128 dividend = (unsigned __int128)digits << shift;
    uint64_t quotient = dividend / fives;
    quotient |= (unsigned __int128)quotient * fives != dividend;
    return ldexp(quotient, -shift - decimals);
}

/* Returns the end of the number that `text` begins with. NULL unless it is JSON, and in range. */
static const char *read_number(const char *text, double *number) {
    uint64_t digits = 0;
    const char *start = text + (*text == '-'), *point = read_digits(start, &digits), *end = point;
    if (point == start || (*start == '0' && point - start > 1)) return NULL;
    if (*point == '.' && is_digit(point[1])) end = read_digits(point + 1, &digits);
    if (*end != 'e' && end - start - (end > point) <= MAX_DIGITS) {
        *number = scaled_down(digits, end > point ? end - point - 1 : 0);
        if (start > text && (digits || end > point)) *number = -*number;
    } else {
        if (*end == 'e') end = read_digits(end + 1 + (end[1] == '-' || end[1] == '+'), &digits);
        char *converted; /* It stops short in a locale that has a decimal comma. */
        *number = strtod(text, &converted);
        if (converted != end) return NULL;
    }
    return -MAX_EXACT < *number && *number < MAX_EXACT ? end : NULL;
}

/* Whether `text` is `count` times the `layout`, in which each byte 1 stands for a number. The nth
 * number of each row goes to the nth stretch of `count` in `columns`. Both texts end in a NUL. */
bool samerun_read_rows(const char *text, size_t size, const char *layout, size_t count, double *columns) {
    const char *end = text + size;
    for (size_t row = 0; row < count; row++) {
        size_t place = row;
        for (const char *expected = layout; *expected; expected++) {
            if (*expected != 1) {
                if (*text++ != *expected) return false;
            } else {
                if (!(text = read_number(text, &columns[place]))) return false;
                place += count;
            }
        }
    }
    return text == end;
}
