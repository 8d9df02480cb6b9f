/* Parsing the values of flags. The whole text must parse: "1x" is not a number. */
#include "flags.h"

#include "text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

bool cli_read_number(const char *text, double *number)
{
    char *end;
    errno = 0;
    *number = strtod(text, &end);
    const bool decimal = text[strspn(text, "0123456789+-.eE")] == '\0';
    const bool vanished = errno == ERANGE && *number == 0;
    return decimal && end != text && !*end && isfinite(*number) && !vanished;
}

static bool in_range(double number, cli_range range)
{
    switch (range) {
    case CLI_NOT_NEGATIVE: return number >= 0;
    case CLI_POSITIVE: return number > 0;
    case CLI_ZERO_TO_ONE: return number >= 0 && number <= 1;
    default: return true;
    }
}

static double number_in(cli_arguments *arguments, const char *flag, const char *text,
                        cli_range range, double fallback)
{
    static const char *const wanted[] = {[CLI_ANY] = "a number",
                                         [CLI_NOT_NEGATIVE] = "a number that is not negative",
                                         [CLI_POSITIVE] = "a positive number",
                                         [CLI_ZERO_TO_ONE] = "a number from 0 to 1"};
    double number;
    if (cli_read_number(text, &number) && in_range(number, range)) return number;
    cli_refuse(arguments, "--%s takes %s, not '%s'", flag, wanted[range], text);
    return fallback;
}

double cli_number(cli_arguments *arguments, const char *flag, cli_range range, double fallback)
{
    const char *text = cli_value(arguments, flag);
    return text ? number_in(arguments, flag, text, range, fallback) : fallback;
}

double *cli_numbers(cli_arguments *arguments, const char *flag, cli_range range, int64_t *count)
{
    const char *text = cli_value(arguments, flag);
    *count = 0;
    if (!text) return NULL;
    int length;
    const char **pieces = cli_split(text, &length);
    double *numbers = cli_allocate(length, sizeof *numbers);
    for (int i = 0; i < length; i++) numbers[i] = number_in(arguments, flag, pieces[i], range, 1);
    *count = length;
    return numbers;
}

int64_t cli_integer(cli_arguments *arguments, const char *flag, int64_t least, int64_t most,
                    int64_t fallback)
{
    const double last_exact = 0x1p53;
    const char *text = cli_value(arguments, flag);
    if (!text) return fallback;
    double number;
    if (!cli_read_number(text, &number) || number != floor(number) || number < (double)least) {
        cli_refuse(arguments, "--%s takes a whole number of at least %" PRId64 ", not '%s'", flag,
                   least, text);
    } else if (number > fmin((double)most, last_exact)) {
        cli_refuse(arguments, "--%s takes at most %s, not '%s'", flag,
                   cli_grouped((int64_t)fmin((double)most, last_exact)), text);
    } else {
        return (int64_t)number;
    }
    return fallback;
}

uint64_t cli_seed(cli_arguments *arguments)
{
    const char *text = cli_value(arguments, "seed");
    if (!text) return 0;
    errno = 0;
    const uint64_t seed = strtoull(text, NULL, 10);
    if (text[strspn(text, "0123456789")] || errno)
        cli_refuse(arguments, "--seed takes a whole number from 0 to 2^64 - 1, not '%s'", text);
    return seed;
}

/* The bytes in a unit such as "G", "GB" or "GiB"; 0 if it is not one. */
static double unit_size(const char *unit)
{
    static const char prefixes[] = "KMGT";
    if (!*unit || strcasecmp(unit, "B") == 0) return 1;
    const char *prefix = strchr(prefixes, toupper((unsigned char)*unit++));
    if (!prefix || (*unit && strcasecmp(unit, "B") != 0 && strcasecmp(unit, "iB") != 0)) return 0;
    return pow(1024, (double)(prefix - prefixes + 1));
}

int64_t cli_bytes(cli_arguments *arguments, const char *flag, int64_t fallback)
{
    const char *text = cli_value(arguments, flag);
    if (!text) return fallback;
    const int digits = (int)strspn(text, "0123456789.eE+");
    double number;
    if (cli_read_number(cli_format("%.*s", digits, text), &number)) {
        const double bytes = number * unit_size(text + digits);
        if (bytes >= 1 && bytes < (double)INT64_MAX) return (int64_t)bytes;
    }
    cli_refuse(arguments, "--%s takes a size such as 512M or 4G, not '%s'", flag, text);
    return fallback;
}

int cli_match(cli_arguments *arguments, const char *flag, const char *text,
              const char *const *names)
{
    const char *list = names[0];
    for (int i = 0; names[i]; i++) {
        if (strcmp(text, names[i]) == 0) return i;
        if (i > 0) list = cli_format("%s%s%s", list, names[i + 1] ? ", " : " or ", names[i]);
    }
    cli_refuse(arguments, "--%s takes %s, not '%s'", flag, list, text);
    return -1;
}

int cli_choice(cli_arguments *arguments, const char *flag, const char *const *names, int fallback)
{
    const char *text = cli_value(arguments, flag);
    const int place = text ? cli_match(arguments, flag, text, names) : -1;
    return place < 0 ? fallback : place;
}
