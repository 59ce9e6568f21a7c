#include "service/state.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "engine/baseline.h"
#include "service/layout.h"

enum {
    STATE_FORMAT = 2,
    BUSY_MS = 10000
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

/* A column of a table, and the member of a record that holds it. */
typedef struct {
    const char *column;
    size_t offset;
    bool text;
} Field;

#define NUMBER(Record, member)                                                                     \
    {                                                                                              \
#member, offsetof(Record, member), false                                                   \
    }
#define TEXT(Record, member)                                                                       \
    {                                                                                              \
#member, offsetof(Record, member), true                                                    \
    }

static const Field pipeline_fields[] = {
    TEXT(PipelineRecord, name),
    TEXT(PipelineRecord, source_identity),
    TEXT(PipelineRecord, target_identity),
    NUMBER(PipelineRecord, prepared),
    NUMBER(PipelineRecord, if_exists),
    NUMBER(PipelineRecord, on_schema_change),
    NUMBER(PipelineRecord, known_at),
    NUMBER(PipelineRecord, last_number),
    NUMBER(PipelineRecord, unfinished),
    TEXT(PipelineRecord, dropped),
    NUMBER(PipelineRecord, loaded),
    NUMBER(PipelineRecord, run_state),
    TEXT(PipelineRecord, error),
    TEXT(PipelineRecord, warnings),
    NUMBER(PipelineRecord, refused_after),
    NUMBER(PipelineRecord, captured),
    NUMBER(PipelineRecord, settled),
    NUMBER(PipelineRecord, retained),
    NUMBER(PipelineRecord, counted_csn),
    NUMBER(PipelineRecord, counted_file),
    NUMBER(PipelineRecord, counted_rba),
    NUMBER(PipelineRecord, flushed_csn),
    NUMBER(PipelineRecord, flushed_file),
    NUMBER(PipelineRecord, flushed_rba),
    NUMBER(PipelineRecord, late_file),
    NUMBER(PipelineRecord, behind_since),
    NUMBER(PipelineRecord, saved_at),
    {0},
};

static const Field table_fields[] = {
    NUMBER(TableRecord, id),
    TEXT(TableRecord, name),
    TEXT(TableRecord, fingerprint),
    NUMBER(TableRecord, mapping),
    NUMBER(TableRecord, number),
    NUMBER(TableRecord, valid_from),
    NUMBER(TableRecord, if_exists),
    NUMBER(TableRecord, edition),
    NUMBER(TableRecord, has_rows),

    NUMBER(TableRecord, state),
    NUMBER(TableRecord, rows_loaded),
    NUMBER(TableRecord, permille),
    {"inserts", offsetof(TableRecord, counts.changes[CHANGE_INSERT]), false},
    {"updates", offsetof(TableRecord, counts.changes[CHANGE_UPDATE]), false},
    {"deletes", offsetof(TableRecord, counts.changes[CHANGE_DELETE]), false},
    {"truncates", offsetof(TableRecord, counts.changes[CHANGE_TRUNCATE]), false},
    {"discards", offsetof(TableRecord, counts.discards), false},
    {"coerced", offsetof(TableRecord, counts.coerced), false},
    {0},
};

static const Field layout_fields[] = {TEXT(State, layout), {0}};

const char *run_state_name(RunState state)
{
    static const char *const names[] = {"loading", "streaming", "stopped", "failed"};
    return names[MIN(state, RUN_FAILED)];
}

bool state_set_text(char **field, const char *text)
{
    if (g_strcmp0(*field, text) == 0)
        return false;
    g_free(*field);
    *field = g_strdup(text);
    return true;
}

static bool fail(const State *state, GError **error)
{
    bool full = sqlite3_errcode(state->database) == SQLITE_FULL;
    error_set(error, full ? ERROR_NO_SPACE : ERROR_FAILED, "%s: %s", state->path,
              sqlite3_errmsg(state->database));
    return error_hint(error,
                      "check that the home's disk has space, and that this user owns the home");
}

static bool run(const State *state, const char *sql, GError **error)
{
    return sqlite3_exec(state->database, sql, NULL, NULL, NULL) == SQLITE_OK || fail(state, error);
}

/* `format` takes the list of columns, then if it likes a parameter for each. */
static sqlite3_stmt *prepare(const State *state, const char *format, const Field *fields)
{
    g_autoptr(GString) columns = g_string_new(NULL), parameters = g_string_new(NULL);
    for (const Field *field = fields; field->column; field++) {
        g_string_append_printf(columns, "%s%s", field == fields ? "" : ", ", field->column);
        g_string_append(parameters, ", ?");
    }
    g_autofree char *sql = g_strdup_printf(format, columns->str, parameters->str);
    sqlite3_stmt *statement = NULL;
    sqlite3_prepare_v2(state->database, sql, -1, &statement, NULL);
    return statement;
}

static void read_record(sqlite3_stmt *statement, const Field *fields, void *record)
{
    for (int i = 0; fields[i].column; i++) {
        void *member = (char *)record + fields[i].offset;
        if (fields[i].text)
            state_set_text(member, (const char *)sqlite3_column_text(statement, i));
        else
            *(uint64_t *)member = sqlite3_column_int64(statement, i);
    }
}

static bool write_record(sqlite3_stmt *statement, unsigned row, const Field *fields,
                         const void *record)
{
    sqlite3_bind_int64(statement, 1, row);
    for (int i = 0; fields[i].column; i++) {
        const void *member = (const char *)record + fields[i].offset;
        if (fields[i].text)
            sqlite3_bind_text(statement, i + 2, *(char *const *)member, -1, SQLITE_STATIC);
        else
            sqlite3_bind_int64(statement, i + 2, *(const int64_t *)member);
    }
    sqlite3_step(statement);
    return sqlite3_reset(statement) == SQLITE_OK;
}

static void clear_record(const Field *fields, void *record)
{
    for (const Field *field = fields; field->column; field++)
        if (field->text)
            state_set_text((void *)((char *)record + field->offset), NULL);
}

static void clear_table(gpointer record)
{
    clear_record(table_fields, record);
}

static State *open_file(const char *path, GError **error)
{
    g_autoptr(State) state = g_new0(State, 1);
    state->path = g_strdup(path);
    state->tables = g_array_new(FALSE, TRUE, sizeof(TableRecord));
    g_array_set_clear_func(state->tables, clear_table);
    if (sqlite3_open_v2(path, &state->database, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK) {
        fail(state, error);
        return NULL;
    }
    sqlite3_busy_timeout(state->database, BUSY_MS);
    return g_steal_pointer(&state);
}

void state_free(State *state)
{
    if (!state)
        return;
    sqlite3_close(state->database);
    clear_record(pipeline_fields, &state->pipeline);
    g_array_unref(state->tables);
    g_free(state->layout);
    g_free(state->path);
    g_free(state);
}

bool state_refresh(State *state, GError **error)
{
    g_autoptr(sqlite3_stmt) query = prepare(state, "SELECT %s FROM pipeline", pipeline_fields);
    if (!query || sqlite3_step(query) != SQLITE_ROW)
        return fail(state, error);
    read_record(query, pipeline_fields, &state->pipeline);
    return true;
}

static bool check_format(const State *state, GError **error)
{
    g_autoptr(sqlite3_stmt) query = prepare(state, "PRAGMA user_version", pipeline_fields);
    if (!query || sqlite3_step(query) != SQLITE_ROW)
        return fail(state, error);
    if (sqlite3_column_int(query, 0) == STATE_FORMAT)
        return true;
    error_set(error, ERROR_FAILED, "%s has format %d, and this lockstep reads format %d",
              state->path, sqlite3_column_int(query, 0), STATE_FORMAT);
    return error_hint(error, "use the lockstep that made this home, or a newer one");
}

static bool read_tables(State *state, GError **error)
{
    g_autoptr(sqlite3_stmt) query =
        prepare(state, "SELECT %s FROM tables ORDER BY rowid", table_fields);
    int step = SQLITE_ERROR;
    while (query && (step = sqlite3_step(query)) == SQLITE_ROW) {
        TableRecord table = {0};
        read_record(query, table_fields, &table);
        table.state = MIN(table.state, TABLE_STREAMING);
        g_array_append_val(state->tables, table);
    }
    return step == SQLITE_DONE || fail(state, error);
}

State *state_open(const Home *home, GError **error)
{
    g_autofree char *path = home_file(home, HOME_STATE);
    g_autoptr(State) state = home_require_pipeline(home, error) ? open_file(path, error) : NULL;
    bool ok = state && run(state, "BEGIN", error) && check_format(state, error) &&
              state_refresh(state, error) && read_tables(state, error) &&
              run(state, "COMMIT", error);
    return ok ? g_steal_pointer(&state) : NULL;
}

static bool write_records(State *state, const GArray *changed, GError **error)
{
    g_autoptr(sqlite3_stmt) pipeline =
        prepare(state, "REPLACE INTO pipeline (rowid, %s) VALUES (?%s)", pipeline_fields);
    g_autoptr(sqlite3_stmt) table =
        prepare(state, "REPLACE INTO tables (rowid, %s) VALUES (?%s)", table_fields);
    bool ok = pipeline && table && write_record(pipeline, 0, pipeline_fields, &state->pipeline);
    g_autoptr(sqlite3_stmt) layout =
        state->layout
            ? prepare(state, "REPLACE INTO layout (rowid, %s) VALUES (?%s)", layout_fields)
            : NULL;
    ok = ok && (!state->layout || (layout && write_record(layout, 0, layout_fields, state)));
    for (unsigned i = 0; ok && i < (changed ?: state->tables)->len; i++) {
        unsigned row = changed ? g_array_index(changed, unsigned, i) : i;
        ok =
            write_record(table, row, table_fields, &g_array_index(state->tables, TableRecord, row));
    }
    return ok || fail(state, error);
}

bool state_save(State *state, const GArray *changed, GError **error)
{
    state->pipeline.saved_at = g_get_real_time();
    if (run(state,
            changed ? "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 64; BEGIN IMMEDIATE"
                    : "PRAGMA synchronous = FULL; BEGIN IMMEDIATE; DELETE FROM tables",
            error) &&
        write_records(state, changed, error) && run(state, "COMMIT", error)) {
        state_set_text(&state->layout, NULL);
        return true;
    }
    run(state, "ROLLBACK", NULL);
    return false;
}

static bool create_table(const State *state, const char *format, const Field *fields,
                         GError **error)
{
    g_autoptr(sqlite3_stmt) statement = prepare(state, format, fields);
    return (statement && sqlite3_step(statement) == SQLITE_DONE) || fail(state, error);
}

static bool write_draft(const char *path, const PipelineRecord *record, GError **error)
{
    g_autoptr(State) state = file_replace(path, "", error) ? open_file(path, error) : NULL;
    if (!state)
        return false;
    state->pipeline = *record;
    g_autofree char *format = g_strdup_printf("PRAGMA user_version = %d", STATE_FORMAT);
    bool ok = run(state, "PRAGMA journal_mode = MEMORY", error) && run(state, format, error) &&
              create_table(state, "CREATE TABLE pipeline (%s)", pipeline_fields, error) &&
              create_table(state, "CREATE TABLE tables (%s)", table_fields, error) &&
              create_table(state, "CREATE TABLE layout (%s)", layout_fields, error) &&
              state_save(state, NULL, error) && run(state, "PRAGMA journal_mode = WAL", error);
    state->pipeline = (PipelineRecord){0};
    return ok;
}

State *state_create(const Home *home, const PipelineRecord *record, GError **error)
{
    g_autofree char *path = home_file(home, HOME_STATE);
    g_autofree char *draft = home_file(home, HOME_STATE_DRAFT);
    if (!write_draft(draft, record, error) ||
        (rename(draft, path) != 0 && !error_set_errno(error, "cannot create %s", path))) {
        unlink(draft);
        return NULL;
    }
    return file_sync_parent(path, error) ? state_open(home, error) : NULL;
}

static GHashTable *state_baseline(const State *state)
{
    GHashTable *baseline = baseline_new();
    for (unsigned i = 0; i < state->tables->len; i++) {
        const TableRecord *table = &g_array_index(state->tables, TableRecord, i);
        baseline_add(baseline, &(Followed){table->id, intern(table->name), table->fingerprint,
                                           table->mapping, table->number, table->valid_from,
                                           table->if_exists, .edition = table->edition});
    }
    return baseline;
}

Job *state_job(const State *state, const Home *home, Stop *stop)
{
    Job *job = job_new(home->source, home->target, home->plan, stop);
    job->pipeline = intern(state->pipeline.name);
    job->source_identity = g_strdup(state->pipeline.source_identity);
    job->target_identity = g_strdup(state->pipeline.target_identity);
    job->baseline = state->pipeline.prepared ? state_baseline(state) : NULL;
    job->known_at = state->pipeline.known_at;
    return job;
}

void state_set_layout(State *state, const Job *job)
{
    g_free(state->layout);
    state->layout = layout_format(job);
}

bool state_read_layout(const State *state, Job *job, GError **error)
{
    g_autoptr(sqlite3_stmt) query = prepare(state, "SELECT %s FROM layout", layout_fields);
    if (!query || sqlite3_step(query) != SQLITE_ROW)
        return fail(state, error);
    return layout_parse((const char *)sqlite3_column_text(query, 0), job, error) ||
           error_context(error, "%s", state->path);
}

uint32_t state_needed_file(const State *state)
{
    const PipelineRecord *record = &state->pipeline;
    uint64_t needed = MIN(record->flushed_file, record->counted_file);
    return record->late_file ? MIN(needed, record->late_file - 1) : needed;
}
