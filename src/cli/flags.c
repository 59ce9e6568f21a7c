#include <getopt.h>
#include <math.h>
#include <stdio.h>

#include "base/strings.h"
#include "cli/command.h"
#include "plan/suggest.h"

enum {
    DEFAULT_JOBS_LIMIT = 4
};

typedef bool (*Parser)(const char *text, void *field);

static bool parse_text(const char *text, void *field)
{
    *(const char **)field = text;
    return *text != '\0';
}

static bool parse_list(const char *text, void *field)
{
    char ***list = field;
    unsigned length = *list ? g_strv_length(*list) : 0;
    *list = g_renew(char *, *list, length + 2);
    (*list)[length] = g_strdup(text);
    (*list)[length + 1] = NULL;
    return true;
}

static bool parse_jobs(const char *text, void *field)
{
    guint64 number = 0;
    bool ok = g_ascii_string_to_unsigned(text, 10, 1, JOBS_LIMIT, &number, NULL);
    *(unsigned *)field = number;
    return ok;
}

static bool parse_scn(const char *text, void *field)
{
    return g_ascii_string_to_unsigned(text, 10, 1, CSN_NEVER - 1, field, NULL);
}

static bool parse_size(const char *text, void *field)
{
    static const char units[] = "kmgt";
    char *end;
    double number = g_ascii_strtod(text, &end);
    end += strspn(end, " ");
    const char *unit = *end ? strchr(units, g_ascii_tolower(*end)) : NULL;
    number = ldexp(number, unit ? 10 * (int)(unit - units + 1) : 0);
    bool ok = number >= 1 && number < 0x1p62 &&
              text_matches("^(i?b)?(/s)?$", end + (unit != NULL), G_REGEX_CASELESS);
    *(uint64_t *)field = ok ? (uint64_t)number : 0;
    return ok;
}

static bool parse_seconds(const char *text, void *field)
{
    char *end;
    double seconds = *(double *)field = g_ascii_strtod(text, &end);
    return end != text && (!*end || strcmp(end, "s") == 0) && seconds >= 0;
}

/* `words` is NULL-terminated, and stands for the values of an enum from `first` on. */
static bool parse_choice(const char *text, const char *const *words, unsigned first, void *field)
{
    for (unsigned i = 0; words[i]; i++) {
        if (g_ascii_strcasecmp(text, words[i]) == 0) {
            *(unsigned *)field = first + i;
            return true;
        }
    }
    return false;
}

static bool parse_if_exists(const char *text, void *field)
{
    static const char *const words[] = {"fail", "truncate", "replace", NULL};
    return parse_choice(text, words, IF_EXISTS_FAIL, field) ||
           parse_choice(text, (const char *const[]){"append", NULL}, IF_EXISTS_APPEND, field);
}

static bool parse_marker(const char *text, void *field)
{
    *(const char **)field = text;
    return !strpbrk(text, "\"\r\n");
}

static bool parse_delimiter(const char *text, void *field)
{
    bool tab = strcmp(text, "tab") == 0 || strcmp(text, "\\t") == 0;
    *(char *)field = (char)(tab ? '\t' : *text);
    return tab || (strlen(text) == 1 && g_str_is_ascii(text) && !strpbrk(text, "\"\r\n"));
}

static bool parse_count(const char *text, void *field)
{
    guint64 number = 0;
    bool ok = g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT, &number, NULL);
    *(unsigned *)field = number;
    return ok;
}

static bool parse_decimal_mark(const char *text, void *field)
{
    return parse_choice(text, (const char *const[]){"point", "comma", NULL}, MARK_POINT, field);
}

static bool parse_date_order(const char *text, void *field)
{
    return parse_choice(text, (const char *const[]){"dmy", "mdy", NULL}, ORDER_DAY_FIRST, field);
}

static bool parse_row_choice(const char *text, void *field)
{
    return parse_choice(text, (const char *const[]){"skip", "keep", NULL}, ROWS_SKIP, field);
}

static bool parse_on_schema_change(const char *text, void *field)
{
    static const char *const words[] = {"follow", "stop", "once", NULL};
    return parse_choice(text, words, ON_SCHEMA_CHANGE_FOLLOW, field);
}

static bool parse_format(const char *text, void *field)
{
    static const char *const words[] = {"dump", "csv", NULL};
    return parse_choice(text, words, FORMAT_DUMP, field);
}

static bool parse_load_via(const char *text, void *field)
{
    static const char *const words[] = {"link", "export", "import", "shared", NULL};
    static const char *const oracle[] = {"DBLINK", "DPUMP_EXPORT", "DPUMP_IMPORT", "DPUMP_SHARED",
                                         NULL};
    return parse_choice(text, words, VIA_LINK, field) ||
           parse_choice(text, oracle, VIA_LINK, field);
}

static bool parse_start_point(const char *text, void *field)
{
    return parse_choice(text, start_point_names + 1, 1, field);
}

static bool parse_method(const char *text, void *field)
{
    return parse_choice(text, method_names + 1, 1, field);
}

static bool parse_log_format(const char *text, void *field)
{
    return parse_choice(text, (const char *const[]){"text", "json", NULL}, LOG_AS_TEXT, field);
}

static bool parse_listen(const char *text, void *field)
{
    g_autoptr(GRegex) form =
        g_regex_new("^(?:(?|\\[([^][]+)\\]|([^][:]*)):)?(\\d+)$", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(form, text, 0, &match))
        return false;
    g_autofree char *host = g_match_info_fetch(match, 1), *port = g_match_info_fetch(match, 2);
    ListenAddress *address = field;
    address->host = *host ? g_intern_string(host) : NULL;
    return parse_count(port, &address->port) && address->port <= G_MAXUINT16;
}

typedef struct {
    const char *name;
    FlagGroup group; /* 0: every command takes it */
    size_t offset;
    const char *help;
    const char *placeholder; /* NULL for a switch */
    Parser parse;
    const char *expected;
} Flag;

#define AT(member) offsetof(Invocation, member)
#define SIZE "BYTES", parse_size, "a size such as 500k, 20M or 1G"
#define SWITCH NULL, NULL, NULL

static const Flag flags[] = {
    {"home", FLAG_HOME, AT(home), "the pipeline's folder ($LOCKSTEP_HOME, or ./lockstep-home)",
     "DIR", parse_text, "a folder"},
    {"table", FLAG_SELECTION, AT(selection.tables),
     "take these tables; * and ? are wildcards (default: all)", "PATTERN", parse_list, NULL},
    {"exclude-table", FLAG_SELECTION, AT(selection.excluded_tables), "leave these tables out",
     "PATTERN", parse_list, NULL},
    {"exclude-column", FLAG_SELECTION, AT(selection.excluded_columns), "leave this column out",
     "TABLE.COLUMN", parse_list, NULL},
    {"rename", FLAG_SELECTION, AT(selection.renames),
     "rename a table, or a schema as 'old.*=new.*'", "SOURCE=TARGET", parse_list, NULL},
    {"where", FLAG_SELECTION, AT(selection.filters),
     "take only the rows that meet this SQL condition", "'TABLE: CONDITION'", parse_list, NULL},
    {"column-type", FLAG_SELECTION, AT(selection.column_types),
     "give a column this type on the target", "TABLE.COLUMN=TYPE", parse_list, NULL},
    {"on-bad-value", FLAG_SELECTION, AT(selection.value_rules),
     "for values that the target cannot hold: stop (default), null, nearest", "[TABLE.COLUMN=]RULE",
     parse_list, NULL},
    {"data", FLAG_DATA, AT(data), "also read the rows, for values that the target cannot hold",
     SWITCH},
    {"if-exists", FLAG_IF_EXISTS, AT(options.if_exists),
     "for target tables with rows: fail (default), truncate, replace", "ACTION", parse_if_exists,
     "fail, truncate or replace, or for a CSV file append"},
    {"jobs", FLAG_JOBS, AT(options.jobs), "parallel workers (default: the cores, at most 4)", "N",
     parse_jobs, "a number from 1 to 256"},
    {"max-rate", FLAG_LOAD, AT(options.max_rate), "load at most this much a second, as in 20M",
     SIZE},
    {"chunk-size", FLAG_LOAD, AT(options.chunk_size),
     "split tables into parts no smaller than this", SIZE},
    {"scn", FLAG_SCN, AT(options.scn), "read the source as it was at this SCN", "N", parse_scn,
     "an SCN: a whole number above 0"},
    {"format", FLAG_FORMAT, AT(format), "dump (default; compressed) or csv", "FORMAT", parse_format,
     "dump or csv"},
    {"null-as", FLAG_CSV, AT(csv.null_as), "CSV: this, unquoted, is NULL (default: an empty field)",
     "TEXT", parse_marker, "text without quotes or line breaks"},
    {"header", FLAG_CSV, AT(csv.header), "CSV: the first line names the columns", SWITCH},
    {"no-header", FLAG_CSV, AT(csv.no_header), "CSV: the first line is a row", SWITCH},
    {"skip-lines", FLAG_CSV, AT(csv.skip_lines), "CSV: pass over these at the top", "N",
     parse_count, "a number"},
    {"delimiter", FLAG_CSV, AT(csv.delimiter),
     "CSV: what is between fields (default: , ; | or tab)", "CHARACTER", parse_delimiter,
     "one ASCII character, or tab"},
    {"encoding", FLAG_CSV, AT(csv.encoding), "CSV: as in windows-1252 (default: UTF-8)", "NAME",
     parse_text, "a name"},
    {"decimal-mark", FLAG_CSV, AT(csv.decimal_mark), "CSV: point for 1,234.5, comma for 1.234,5",
     "MARK", parse_decimal_mark, "point or comma"},
    {"date-order", FLAG_CSV, AT(csv.date_order), "CSV: dmy or mdy, for dates like 01/02/2024",
     "ORDER", parse_date_order, "dmy or mdy"},
    {"empty-rows", FLAG_CSV, AT(csv.empty_rows), "CSV: skip or keep rows without values", "ACTION",
     parse_row_choice, "skip or keep"},
    {"total-rows", FLAG_CSV, AT(csv.total_rows), "CSV: skip or keep rows that begin with Total",
     "ACTION", parse_row_choice, "skip or keep"},
    {"load-via", FLAG_TRANSPORT, AT(options.load_via),
     "how rows travel: link (default), export, import, shared", "TRANSPORT", parse_load_via,
     "link, export, import or shared"},
    {"dump-dir", FLAG_TRANSPORT, AT(options.dump_dir), "the folder for the files of --load-via",
     "DIR", parse_text, "a folder"},
    {"start-point", FLAG_INSTANTIATE, AT(approach.start),
     "one-by-one (default), single-scn, ddl-only, resetlogs, no-lock", "POINT", parse_start_point,
     "one-by-one, single-scn, ddl-only, resetlogs or no-lock"},
    {"instantiation", FLAG_INSTANTIATE, AT(approach.method),
     "ddl_file (default), ddl_run, load, none", "CHOICE", parse_method,
     "ddl_file, ddl_run, load or none"},
    {"ddl-file", FLAG_INSTANTIATE, AT(ddl_file),
     "where ddl_file writes (default: " DEFAULT_DDL_FILE ")", "FILE", parse_text, "a file"},
    {"source-only", FLAG_INSTANTIATE, AT(source_only),
     "only prepare the source, as no-lock and resetlogs need first", SWITCH},
    {"until-caught-up", FLAG_FOLLOW, AT(until_caught_up),
     "exit once the target has all that is committed now", SWITCH},
    {"recover", FLAG_FOLLOW, AT(recover),
     "if changes were lost, start over on the source and reload every table", SWITCH},
    {"on-schema-change", FLAG_FOLLOW, AT(options.on_schema_change),
     "follow (default), stop, or once: follow now and stop at the next", "ACTION",
     parse_on_schema_change, "follow, stop or once"},
    {"ordered", FLAG_FOLLOW, AT(options.ordered),
     "apply row by row, in the source's order (slower)", SWITCH},
    {"trail-file-size", FLAG_FOLLOW, AT(trail_file_size),
     "start a new trail file past this size (default: 64M)", SIZE},
    {"listen", FLAG_LISTEN, AT(listen), "serve the dashboard and metrics (default host: 127.0.0.1)",
     "[HOST:]PORT", parse_listen, "a port or HOST:PORT, as in 8080, 0.0.0.0:8080 or [::1]:8080"},
    {"schema-only", FLAG_PARTS, AT(options.without_data), "create the schema and copy no rows",
     SWITCH},
    {"data-only", FLAG_PARTS, AT(options.without_schema),
     "copy rows and sequences into tables that exist", SWITCH},
    {"timeout", FLAG_TIMEOUT, AT(timeout), "give up after this long", "SECONDS", parse_seconds,
     "a number of seconds"},
    {"reverse", FLAG_CUTOVER, AT(reverse), "leave a pipeline back to the old database", SWITCH},
    {"dry-run", FLAG_CUTOVER, AT(dry_run), "say what it would do, and change nothing", SWITCH},
    {"quiet-for", FLAG_CUTOVER, AT(quiet_for),
     "the source must have no write for this long (default: 2)", "SECONDS", parse_seconds,
     "a number of seconds"},
    {"dialect", FLAG_DIALECT, AT(dialect), "postgres, mysql (MariaDB too), sqlite or oracle",
     "NAME", parse_text, "a dialect"},
    {"json", FLAG_JSON, AT(json), "print JSON", SWITCH},
    {"trail", FLAG_TAIL, AT(trail), "read this trail, as in dirdat/aa or kafka://...", "NAME",
     parse_text, "a trail"},
    {"follow", FLAG_TAIL, AT(follow), "wait for more, until interrupted", SWITCH},
    {"watch", FLAG_WATCH, AT(watch), "print again every second, until interrupted", SWITCH},
    {"repair", FLAG_REPAIR, AT(repair), "make the target's rows equal to the source's", SWITCH},
    {"yes", FLAG_YES, AT(yes), "do not ask", SWITCH},
    {"log-format", 0, AT(log_format), "messages as text (default), or as json lines", "FORMAT",
     parse_log_format, "text or json"},
    {"help", 0, AT(help), "show this help", SWITCH},
    {"version", 0, AT(version), NULL, SWITCH},
};

static bool take_flag(const Flag *flag, const char *text, Invocation *invocation, GError **error)
{
    void *field = (char *)invocation + flag->offset;
    /* A URL may hold a password, unless it is text in a condition. `tail` checks a trail's. */
    if (text && endpoint_is_likely(text) && field != &invocation->trail &&
        !(field == &invocation->selection.filters && strchr(text, '\'') &&
          strchr(text, '\'') < (strstr(text, "://") ?: text)))
        return error_set(error, ERROR_USAGE, "--%s needs a value, and was given a URL", flag->name);
    invocation->given |= flag->group;
    if (!flag->parse)
        *(bool *)field = true;
    else if (!flag->parse(text, field))
        return error_set(error, ERROR_USAGE, "--%s takes %s", flag->name, flag->expected);
    return true;
}

/* What follows "=" may be a password. */
static void refuse_option(const char *word, bool lacks_value, GError **error)
{
    g_autofree char *typed = g_strndup(word, strcspn(word, "="));
    if (lacks_value) {
        error_set(error, ERROR_USAGE, "%s needs a value", typed);
        return;
    }
    Nearest nearest = {.typed = typed + strspn(typed, "-")};
    g_autoptr(GPtrArray) begun = strings_new();
    for (const Flag *flag = flags; flag < flags + G_N_ELEMENTS(flags); flag++) {
        if (g_str_has_prefix(typed, "--") && g_str_equal(flag->name, nearest.typed)) {
            error_set(error, ERROR_USAGE, "%s takes no value", typed);
            return;
        }
        if (g_str_has_prefix(flag->name, nearest.typed))
            strings_add(begun, "--%s", flag->name);
        nearest_offer(&nearest, flag->name, 0, flag->name);
    }
    if (!begun->len && nearest.best)
        strings_add(begun, "--%s", (const char *)nearest.best);
    g_autofree char *meant = strings_summary(begun, 4);
    error_set(error, ERROR_USAGE, "unknown option %s", typed);
    if (begun->len)
        error_hint(error, "did you mean %s%s?", begun->len > 1 ? "one of " : "", meant);
}

GPtrArray *flags_parse(int argc, char **argv, Invocation *invocation, GPtrArray *used,
                       GError **error)
{
    enum {
        WORD = 1,
        FIRST_FLAG = 256
    };
    struct option options[G_N_ELEMENTS(flags) + 1] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++)
        options[i] =
            (struct option){flags[i].name, flags[i].parse != NULL, NULL, FIRST_FLAG + (int)i};
    invocation->timeout = invocation->quiet_for = -1;
    invocation->options.jobs = MIN(g_get_num_processors(), DEFAULT_JOBS_LIMIT);

    g_autoptr(GPtrArray) words = g_ptr_array_new();
    for (int found, at = 1; (found = getopt_long(argc, argv, "-:h", options, NULL)) != -1;
         at = optind) {
        if (found == WORD) {
            g_ptr_array_add(words, optarg);
        } else if (found == 'h') {
            invocation->help = true;
        } else if (found < FIRST_FLAG) {
            refuse_option(argv[at], found == ':', error);
            return NULL;
        } else if (take_flag(&flags[found - FIRST_FLAG], optarg, invocation, error)) {
            g_ptr_array_add(used, (Flag *)&flags[found - FIRST_FLAG]);
        } else {
            return NULL;
        }
    }
    static const Flag append = {.name = "if-exists append", .group = FLAG_CSV};
    if (invocation->options.if_exists == IF_EXISTS_APPEND) {
        invocation->given |= FLAG_CSV;
        g_ptr_array_add(used, (Flag *)&append);
    }
    while (optind < argc)
        g_ptr_array_add(words, argv[optind++]);
    return g_steal_pointer(&words);
}

bool flags_check(const Command *command, const GPtrArray *used, GError **error)
{
    for (unsigned i = 0; i < used->len; i++) {
        const Flag *flag = used->pdata[i];
        if (flag->group & ~(command->flags | FLAG_HOME))
            return error_set(error, ERROR_USAGE, "%s does not take --%s", command->name,
                             flag->name);
    }
    return true;
}

void flags_print(const Command *command)
{
    for (const Flag *flag = flags; flag < flags + G_N_ELEMENTS(flags); flag++) {
        g_autofree char *left = g_strjoin(" ", flag->name, flag->placeholder, NULL);
        const char *help = flag->help;
        for (const FlagHelp *own = command->flag_help; own && own->flag; own++)
            if (g_str_equal(own->flag, flag->name))
                help = own->help;
        if (help && !(flag->group & ~command->flags))
            printf("  --%-32s %s\n", left, help);
    }
}

char *flags_home(const Invocation *invocation)
{
    g_autofree char *quoted = invocation->home ? g_shell_quote(invocation->home) : NULL;
    return quoted ? g_strconcat(" --home ", quoted, NULL) : g_strdup("");
}
