/* The parameters about a group's process: its outputs, its reports and its times. */
#include "base/endpoint.h"
#include "plan/parameters/readers.h"

bool read_name(Reader *reader, GError **error)
{
    const char *name = reader->group->name;
    if (!reader_take_once(reader, "a group name", &name, error))
        return false;
    reader->group->name = g_strdup(name);
    return true;
}

bool read_trail(Reader *reader, GError **error)
{
    const char *trail = reader->group->trail;
    if (!reader_take_once(reader, "a trail", &trail, error))
        return false;
    reader->group->trail = g_strdup(trail);
    return true;
}

static bool lacks_host(const Output *output)
{
    return output->kind != OUTPUT_TRAIL && output->kind != OUTPUT_FILE && !output->remote.host &&
           !text_is_url(output->name);
}

bool reader_check_outputs(const Reader *reader, GError **error)
{
    const GArray *outputs = reader->settings->outputs;
    for (unsigned i = 0; !reader->remote.host && i < outputs->len; i++) {
        const Output *output = &g_array_index(outputs, Output, i);
        if (lacks_host(output))
            return error_set(error, ERROR_FAILED, "%s: %s is remote, but the file has no RMTHOST",
                             output->origin, output->name);
    }
    return true;
}

/* The first also serves the outputs before it. */
bool read_remote_host(Reader *reader, GError **error)
{
    reader->remote =
        (RemoteHost){reader_take_text(reader, "a host", error), .port = DEFAULT_MANAGER_PORT};
    reader->subject = &reader->remote;
    if (!reader->remote.host || !reader_take_options(reader, error))
        return false;
    GArray *outputs = reader->settings->outputs;
    for (unsigned i = 0; i < outputs->len; i++)
        if (lacks_host(&g_array_index(outputs, Output, i)))
            g_array_index(outputs, Output, i).remote = reader->remote;
    return true;
}

static bool same_output(const Output *a, const Output *b)
{
    return a->kind == b->kind && a->name == b->name && a->remote.host == b->remote.host &&
           a->remote.port == b->remote.port;
}

static bool add_output(Reader *reader, OutputKind kind, const char *what, GError **error)
{
    enum {
        OUTPUT_LIMIT = 1000
    };
    Output output = {kind, reader_take_text(reader, what, error), .origin = reader_origin(reader)};
    if (!output.name || !text_is_public(output.name, error))
        return false;
    if (lacks_host(&output))
        output.remote = reader->remote;
    GArray *outputs = reader->settings->outputs;
    unsigned place = 0;
    while (place < outputs->len && !same_output(&g_array_index(outputs, Output, place), &output))
        place++;
    if (place == OUTPUT_LIMIT)
        return error_set(error, ERROR_FAILED, "an Extract is limited to %d outputs", OUTPUT_LIMIT);
    if (place == outputs->len)
        g_array_append_val(outputs, output);
    reader->output = place;
    reader->subject = &g_array_index(outputs, Output, place);
    if (kind == OUTPUT_TRAIL && !reader->group->trail)
        reader->group->trail = g_strdup(output.name);
    return true;
}

bool read_output(Reader *reader, GError **error)
{
    if (reader->for_sync)
        return read_trail(reader, error);
    return add_output(reader, keyword_place("EXTTRAIL RMTTRAIL EXTFILE RMTFILE", reader->keyword),
                      "a path", error);
}

bool read_task(Reader *reader, GError **error)
{
    if (!lexer_accept(reader->lexer, "REPLICAT") || !lexer_accept(reader->lexer, "GROUP"))
        return reader_fail_on_missing(reader, "a Replicat's group", error);
    return add_output(reader, OUTPUT_TASK, "a Replicat's group", error);
}

bool read_definitions(Reader *reader, GError **error)
{
    Settings *settings = reader->settings;
    if (*reader->keyword == 'A')
        settings->assumes_target_definitions = true;
    else if (!reader_take_once(reader, "a definitions file", &settings->definitions, error))
        return false;
    if (!reader_take_options(reader, error))
        return false;
    if (!settings->overrides_definitions || !settings->definitions ||
        !settings->assumes_target_definitions)
        return true;
    error_set(error, ERROR_FAILED,
              "with OVERRIDE, SOURCEDEFS and ASSUMETARGETDEFS contradict each other");
    return error_hint(error, "keep one of them");
}

/* Takes a unit of time if one is next, and returns its microseconds, or 0. */
static int64_t accept_unit(Reader *reader)
{
    g_autofree char *word = g_ascii_strup(lexer_peek(reader->lexer) ?: "", -1);
    if (reader_accept_any(reader, "SECONDS MINUTES HOURS DAYS SECOND MINUTE HOUR DAY") < 0)
        return 0;
    g_autofree char *plural = g_strconcat(word, "S", NULL);
    return keyword_unit(word) ?: keyword_unit(plural);
}

bool read_report_count(Reader *reader, GError **error)
{
    ReportSettings *reports = &reader->settings->reports;
    int64_t count;
    lexer_accept(reader->lexer, "EVERY");
    if (!reader_take_number(reader, 1, G_MAXINT32, &count, error))
        return false;
    int64_t unit = lexer_accept(reader->lexer, "RECORDS") ? 0 : accept_unit(reader);
    reports->count_records = unit ? 0 : count;
    reports->count_interval = MIN(count, 10000000) * unit;
    return true;
}

static bool take_time_of_day(Reader *reader, Schedule *schedule, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(lexer_take(reader->lexer) ?: "", ":", 2);
    guint64 hour, minute;
    if (g_strv_length(parts) != 2 ||
        !g_ascii_string_to_unsigned(parts[0], 10, 0, 23, &hour, NULL) ||
        !g_ascii_string_to_unsigned(parts[1], 10, 0, 59, &minute, NULL))
        return reader_fail_on_missing(reader, "a time from 00:00 to 23:59", error);
    schedule->hour = (int)hour;
    schedule->minute = (int)minute;
    return true;
}

bool read_schedule(Reader *reader, GError **error)
{
    Schedule schedule = {0};
    bool timed = false;
    for (;;) {
        if (!timed && lexer_accept(reader->lexer, "AT")) {
            timed = true;
            if (!take_time_of_day(reader, &schedule, error))
                return false;
        } else if (!schedule.weekday && lexer_accept(reader->lexer, "ON")) {
            schedule.weekday =
                1 + reader_accept_any(reader,
                                      "MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY");
            if (!schedule.weekday)
                return reader_fail_on_missing(reader, "a day such as SUNDAY after ON", error);
        } else {
            break;
        }
    }
    if (timed || schedule.weekday)
        g_array_append_val(G_STRUCT_MEMBER(GArray *, reader->settings, reader->option->offset),
                           schedule);
    else if (*reader->keyword == 'D')
        reader->settings->discards.rolls_over = true;
    else
        return reader_fail_on_missing(reader, "a time", error);
    return true;
}

bool read_moment(Reader *reader, GError **error)
{
    if (*reader->keyword == 'E' && lexer_accept(reader->lexer, "RUNTIME"))
        return reader->settings->ends_at_start = true;
    g_autofree char *rest = lexer_take_rest(reader->lexer), *text = token_value(rest);
    g_auto(GStrv) parts =
        text_split("^(\\d{4}-\\d\\d-\\d\\d)(?:[ :T](\\d\\d:\\d\\d)(:\\d\\d(?:\\.\\d{1,6})?)?)?$",
                   text ?: "", G_REGEX_RAW);
    unsigned count = g_strv_length(parts);
    g_autofree char *whole = count < 3 ? NULL
                                       : g_strconcat(parts[1], "T", count > 3 ? parts[2] : "00:00",
                                                     count > 4 ? parts[3] : ":00", NULL);
    g_autoptr(GTimeZone) zone = g_time_zone_new_local();
    g_autoptr(GDateTime) time = whole ? g_date_time_new_from_iso8601(whole, zone) : NULL;
    if (!time || g_date_time_to_unix(time) <= 0)
        return reader_fail_on_missing(reader, "a date after 1970", error);
    G_STRUCT_MEMBER(int64_t, reader->settings, reader->option->offset) =
        g_date_time_to_unix(time) * G_USEC_PER_SEC + g_date_time_get_microsecond(time);
    return true;
}

bool read_timed_sql(Reader *reader, GError **error)
{
    Lexer *lexer = reader->lexer;
    if (lexer_accept(lexer, "(")) {
        error_set(error, ERROR_FAILED, "SQLEXEC with a look-up is not supported");
        return error_hint(error, "give one statement in quotes, or use a trigger on the target");
    }
    g_autoptr(GString) sql = g_string_new(NULL);
    for (const char *next; (next = lexer_peek(lexer)) && strchr("'\"", *next);) {
        const char *piece = reader_take_text(reader, "SQL", error);
        if (!piece)
            return false;
        g_string_append(sql, piece);
    }
    if (!sql->len)
        return reader_fail_on_missing(reader, "a statement in quotes", error);
    if (text_matches("^\\s*(SET|USE|ALTER\\s+SESSION)\\s", sql->str,
                     G_REGEX_CASELESS | G_REGEX_RAW)) {
        error_set(error, ERROR_FAILED,
                  "SQLEXEC has a session of its own, so this would have no effect");
        return error_hint(error, "make it a setting of the group's database user");
    }
    TimedSql *timed = reader->subject = APPEND_TO(
        reader->settings->timed_sql, TimedSql, intern(sql->str), .origin = reader_origin(reader));
    if (!lexer_accept(lexer, "EVERY"))
        return true;
    if (!reader_take_number(reader, 1, 10000000, &timed->interval, error))
        return false;
    timed->interval *= accept_unit(reader);
    return timed->interval || reader_fail_on_missing(reader, "a unit of time", error);
}

bool read_noop_rule(Reader *reader, G_GNUC_UNUSED GError **error)
{
    static const NoopRule rules[] = {NOOP_SKIP, NOOP_REFUSE, NOOP_APPLY, NOOP_SKIP};
    reader->conduct.noop_updates = rules[keyword_place(reader->option->keywords, reader->keyword)];
    return true;
}
