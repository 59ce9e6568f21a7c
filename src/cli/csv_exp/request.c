#include "cli/csv_exp/request.h"

#include <getopt.h>

static const struct option options[] = {
    {"schema", 1, NULL, 's'},
    {"table", 1, NULL, 't'},
    {"table-list", 1, NULL, 'l'},
    {"sql", 1, NULL, 'Q'},
    {"file", 1, NULL, 'f'},
    {"exclude-column", 1, NULL, 'X'},
    {"xc", 1, NULL, 'X'},
    {"scn", 1, NULL, 'C'},
    {"null-as", 1, NULL, 'N'},
    {"array-size", 1, NULL, 'A'},
    {"no-header", 0, NULL, 'B'},
    {"crlf", 0, NULL, 'R'},
    {"for", 1, NULL, 'F'},
    {"home", 1, NULL, 'H'},
    {"version", 0, NULL, 'V'},
    {"help", 0, NULL, 'h'},
    {0},
};

const char request_help[] =
    "Usage: csv_exp (-s SCHEMA... | -t TABLE... | -l FILE | --sql SQL | -f FILE) [OPTIONS] "
    "LOGIN\n\n"
    "Writes tables, as of one moment, to CSV files in the current folder, or the result of a\n"
    "query to standard output. LOGIN is a database URL, or USER[/PASSWORD][@DATABASE] or /,\n"
    "which take the rest from the home's source, or else from PostgreSQL's defaults.\n\n"
    "Options:\n"
    "  -s, --schema SCHEMA           each of its tables, to SCHEMA.TABLE.csv\n"
    "  -t, --table TABLE             this table, to TABLE.csv\n"
    "  -l, --table-list FILE         the tables that the file names, one a line\n"
    "  --sql SQL                     this query\n"
    "  -f, --file FILE               the query in the file; - is standard input\n"
    "  -xc, --exclude-column COLUMN  leave out [[SCHEMA.]TABLE.]COLUMN; also --xc\n"
    "  --scn N                       the tables as they were at that SCN\n"
    "  --for LOADER                  postgres, mysql or standard (default: the home's target)\n"
    "  --null-as TEXT                write this for NULL (default: nothing; \\N for mysql)\n"
    "  --no-header                   leave out the line of column names\n"
    "  --crlf                        end lines with CRLF\n"
    "  --array-size N                accepted, and not needed\n"
    "  --home DIR                    the pipeline's folder ($LOCKSTEP_HOME, ./lockstep-home or .)\n"
    "  -h, --help                    show this help\n\n"
    "Example:\n  csv_exp -s public --scn 4575498 --null-as '\\N' app/secret@shop\n";

static bool take_mode(Request *request, int option, GError **error)
{
    if (request->mode && (request->mode != option || request->argument))
        return error_set(error, ERROR_USAGE, "csv_exp takes only one of -s, -t, -l, --sql and -f");
    request->mode = option;
    if (option == 's' || option == 't')
        g_ptr_array_add(option == 's' ? request->schemas : request->tables, g_strdup(optarg));
    else
        request->argument = optarg;
    return true;
}

static bool take_option(Request *request, int option, GError **error)
{
    guint64 unused;
    switch (option) {
    case 1:
        if (request->login)
            return error_set(error, ERROR_USAGE,
                             "csv_exp takes one login; repeat -s, -t or -xc for each name");
        request->login = optarg;
        return true;
    case 'X':
        g_ptr_array_add(request->columns, g_strdup(optarg));
        return true;
    case 'C':
        return g_ascii_string_to_unsigned(optarg, 10, 1, G_MAXUINT64, &request->scn, NULL) ||
               error_set(error, ERROR_USAGE, "--scn takes a number above 0");
    case 'A':
        return g_ascii_string_to_unsigned(optarg, 10, 1, G_MAXUINT64, &unused, NULL) ||
               error_set(error, ERROR_USAGE, "--array-size takes a number above 0");
    case 'N':
    case 'F':
    case 'H':
        *(option == 'N'   ? &request->null_as
          : option == 'F' ? &request->loader
                          : &request->home) = optarg;
        return true;
    case 'B':
    case 'R':
        *(option == 'B' ? &request->no_header : &request->crlf) = true;
        return true;
    case 'h':
    case 'V':
        *(option == 'h' ? &request->help : &request->version) = true;
        return true;
    default:
        return take_mode(request, option, error);
    }
}

bool request_read(char **words, Request *request, GError **error)
{
    int count = (int)g_strv_length(words);
    optind = 0;
    for (int option, at = 1;
         (option = getopt_long_only(count, words, "-:s:t:l:f:h", options, NULL)) != -1;
         at = optind) {
        /* What follows these may be a password. */
        if (option == ':' || option == '?')
            return error_set(error, ERROR_USAGE,
                             option == ':' ? "%.*s needs a value" : "unknown option %.*s",
                             (int)strcspn(words[at], "=/:"), words[at]);
        if (!take_option(request, option, error))
            return false;
    }
    while (optind < count) {
        optarg = words[optind++];
        if (!take_option(request, 1, error))
            return false;
    }
    return true;
}

bool request_is_query(const Request *request)
{
    return request->mode == 'Q' || request->mode == 'f';
}

bool request_check(const Request *request, GError **error)
{
    if (!request->mode)
        return error_set(error, ERROR_USAGE, "csv_exp needs one of -s, -t, -l, --sql and -f");
    if (!request->login)
        return error_set(error, ERROR_USAGE, "csv_exp needs a URL or USER/PASSWORD@DATABASE");
    if (request_is_query(request) && request->columns->len)
        return error_set(error, ERROR_USAGE,
                         "-xc is for tables; leave the column out of the query");
    if (request_is_query(request) && request->scn) {
        error_set(error, ERROR_USAGE, "a query cannot be run as of an SCN");
        return error_hint(error, "export its tables with -t and --scn, or leave out --scn");
    }
    return true;
}
