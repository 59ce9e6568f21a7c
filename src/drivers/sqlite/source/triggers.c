/* The SQL of the log and its triggers. It runs inside the application, in whatever SQLite that has,
 * so it keeps to old syntax. None of it can break a constraint, since the application's OR IGNORE
 * or OR REPLACE would apply to it too.
 *
 * To catch what REPLACE deletes, a BEFORE trigger notes in a slot the row that stands in the way in
 * each unique index, and the next trigger on the table looks whether that row is still there.
 * One more slot holds a row that is being deleted or moved, so that its unique values are known to
 * be free before a nested change takes them.
 *
 * No trigger reads the log: SQLite would then pass each later fact through a temporary table. */
#include <inttypes.h>

#include "drivers/sqlite/source/source.h"

/* No column of the application's should have such a name. */
#define SLOT_VALUE SQLITE_OWN_PREFIX "v"
#define PIN "  SELECT 'place', "
#define NOTE "noted = 1"

enum {
    LOG_LEAST_WIDTH = 2
};

typedef struct {
    const char *pipeline;
    unsigned width; /* values in a row of the log */
    const Layout *layout;
    unsigned first_slot;
    GString *sql;
} Writer;

/* Whose locator. */
typedef enum {
    OF_TABLE,
    OF_OLD,
    OF_NEW,
    OF_SLOT,
} Owner;

static void append_key_part(GString *sql, const Layout *layout, Owner owner, unsigned part)
{
    const Table *whole = layout->whole;
    bool is_rowid = part == whole->key_count;
    const char *name = is_rowid ? layout->rowid : whole->columns[whole->key[part]].name;
    if (owner == OF_SLOT)
        g_string_append_printf(sql, SLOT_VALUE "%u", part + 1);
    else if (owner == OF_NEW && !is_rowid && !layout->key_is_rowid)
        g_string_append(sql, layout->new_columns->pdata[whole->key[part]]);
    else if (owner == OF_TABLE)
        sqlite_append(sql, "\"%w\".\"%w\"", layout->alias, name);
    else
        sqlite_append(sql, "%s.\"%w\"", owner == OF_OLD ? "OLD" : "NEW", name);
}

static void append_key_is_null(GString *sql, const Layout *layout, Owner owner)
{
    for (unsigned i = 0; i < layout->whole->key_count; i++) {
        g_string_append(sql, i ? " OR " : "(");
        append_key_part(sql, layout, owner, i);
        g_string_append(sql, " IS NULL");
    }
    g_string_append_c(sql, ')');
}

/* Adds `value`, or NULL in its place for a row that has a key to be found by. */
static void add_unless_keyed(GPtrArray *values, const Layout *layout, Owner owner,
                             const char *value)
{
    g_autoptr(GString) condition = g_string_new(NULL);
    append_key_is_null(condition, layout, owner);
    if (layout->whole->key_count)
        strings_add(values, "CASE WHEN %s THEN %s END", condition->str, value);
    else
        strings_add(values, "%s", value);
}

static GPtrArray *locator(const Layout *layout, Owner owner)
{
    GPtrArray *values = strings_new();
    for (unsigned i = 0; i < layout->locator_width; i++) {
        g_autoptr(GString) part = g_string_new(NULL);
        append_key_part(part, layout, owner, i);
        if (i < layout->whole->key_count || owner == OF_SLOT)
            strings_add(values, "%s", part->str);
        else
            add_unless_keyed(values, layout, owner, part->str);
    }
    return values;
}

/* The index's collation finds the row, but 'a' is not 'A' here, nor is 1 the same as 1.0. */
static void append_match(GString *sql, const Layout *layout, Owner owner)
{
    unsigned key_count = layout->whole->key_count;
    for (unsigned i = 0; i < layout->locator_width; i++) {
        g_autoptr(GString) own = g_string_new(NULL), other = g_string_new(NULL);
        append_key_part(own, layout, OF_TABLE, i);
        append_key_part(other, layout, owner, i);
        g_string_append(sql, i ? " AND " : "");
        if (!key_count || layout->key_is_rowid) {
            g_string_append_printf(sql, "%s = %s", own->str, other->str);
        } else if (i == key_count) {
            g_string_append(sql, "(NOT ");
            append_key_is_null(sql, layout, owner);
            g_string_append_printf(sql, " OR %s = %s)", own->str, other->str);
        } else {
            const char *collation =
                layout->key_collations->len ? layout->key_collations->pdata[i] : "\"BINARY\"";
            const char *equals = layout->by_rowid ? "IS" : "=";
            if (g_ascii_strcasecmp(collation, "\"BINARY\"") != 0)
                g_string_append_printf(sql, "%s %s %s COLLATE %s AND ", own->str, equals,
                                       other->str, collation);
            g_string_append_printf(sql, "%s %s %s COLLATE BINARY AND typeof(%s) = typeof(%s)",
                                   own->str, equals, other->str, own->str, other->str);
        }
    }
}

static GString *from_table(const Layout *layout)
{
    GString *sql = g_string_new(NULL);
    sqlite_append(sql, "FROM \"%w\"", layout->whole->name);
    if (layout->alias != layout->whole->name)
        sqlite_append(sql, " AS \"%w\"", layout->alias);
    return g_string_append(sql, " WHERE ");
}

static GString *from_row(const Layout *layout, Owner owner)
{
    GString *sql = from_table(layout);
    append_match(sql, layout, owner);
    return sql;
}

/* `fact` is an expression. `between` follows the statement that writes the fact's first row. */
static void write_fact(const Writer *writer, const char *fact, const GPtrArray *values,
                       const char *tail, const char *between)
{
    GString *sql = writer->sql;
    for (unsigned first = 0; !first || first < values->len; first += writer->width) {
        unsigned count = MIN(writer->width, values->len - first);
        sqlite_append(sql, "  INSERT INTO \"%w\" (layout, fact", writer->pipeline);
        for (unsigned i = 1; i <= count; i++)
            g_string_append_printf(sql, ", v%u", i);
        g_string_append_printf(sql, ") SELECT %" PRId64 ", ", writer->layout->id);
        if (first)
            g_string_append_printf(sql, "%d", FACT_MORE);
        else
            g_string_append(sql, fact);
        for (unsigned i = 0; i < count; i++)
            g_string_append_printf(sql, ", %s", (const char *)values->pdata[first + i]);
        g_string_append_printf(sql, " %s;\n%s", tail, first ? "" : between);
    }
}

static void write_plain_fact(const Writer *writer, Fact fact, const GPtrArray *values,
                             const char *tail, const char *between)
{
    g_autofree char *number = g_strdup_printf("%d", fact);
    write_fact(writer, number, values, tail, between);
}

/* A FACT_PRESENT or FACT_WRITTEN on the row that `from` selects, if there is one. */
static void write_row(const Writer *writer, Fact fact, const GString *from, const char *between)
{
    const Layout *layout = writer->layout;
    g_autoptr(GPtrArray) values = locator(layout, OF_TABLE);
    bool always =
        fact == FACT_WRITTEN || !layout->table->key_count || layout->table->needs_old_rows;
    for (unsigned i = 0; (always || layout->by_rowid) && i < layout->table->column_count; i++) {
        g_autoptr(GString) column = g_string_new(NULL);
        sqlite_append(column, "\"%w\"", layout->table->columns[i].name);
        if (always)
            strings_add(values, "%s", column->str);
        else
            add_unless_keyed(values, layout, OF_TABLE, column->str);
    }
    write_plain_fact(writer, fact, values, from->str, between);
}

static void write_own_row(const Writer *writer, Fact fact, Owner owner)
{
    g_autoptr(GString) from = from_row(writer->layout, owner);
    write_row(writer, fact, from, "");
}

static void write_renumbering(const Writer *writer)
{
    if (!writer->layout->by_rowid)
        return;
    g_autoptr(GPtrArray) none = strings_new();
    g_autoptr(GString) from = g_string_new(NULL), reset = g_string_new(NULL);
    sqlite_append(from, "FROM \"%w" SQLITE_CANARY "\" WHERE rowid = 1", writer->pipeline);
    sqlite_append(reset, "  UPDATE \"%w" SQLITE_CANARY "\" SET rowid = 2 WHERE rowid = 1;\n",
                  writer->pipeline);
    write_plain_fact(writer, FACT_RENUMBERED, none, from->str, reset->str);
}

static unsigned slot_count(const Layout *layout)
{
    return layout->rules->len ? layout->rules->len + 1 : 0;
}

static void append_slot_update(GString *sql, const Writer *writer, unsigned slot,
                               const char *assignments, const char *condition)
{
    sqlite_append(sql, "  UPDATE \"%w" SQLITE_SLOTS "\" SET %s WHERE %s AND slot = %u;\n",
                  writer->pipeline, assignments, condition, writer->first_slot + slot);
}

/* Puts in the slot the locator of OLD, or of the row that `from` selects. */
static void append_note(GString *sql, const Writer *writer, unsigned slot, const char *from,
                        const char *condition)
{
    g_autoptr(GPtrArray) values = locator(writer->layout, from ? OF_TABLE : OF_OLD);
    g_autoptr(GString) assignments = g_string_new(NOTE);
    for (unsigned i = 0; i < values->len; i++)
        sqlite_append(assignments, ", " SLOT_VALUE "%u = (SELECT %s %s)", i + 1, values->pdata[i],
                      from ?: "");
    append_slot_update(sql, writer, slot, assignments->str, condition);
}

/* Says which rows of the first `count` slots are gone. */
static void write_vanished(const Writer *writer, unsigned count)
{
    g_autoptr(GPtrArray) values = locator(writer->layout, OF_SLOT);
    g_autoptr(GString) row = from_row(writer->layout, OF_SLOT);
    for (unsigned i = 0; i < count; i++) {
        g_autoptr(GString) from = g_string_new(NULL), clear = g_string_new(NULL);
        sqlite_append(from,
                      "FROM \"%w" SQLITE_SLOTS "\" WHERE slot = %u AND noted"
                      " AND NOT EXISTS (SELECT 1 %s)",
                      writer->pipeline, writer->first_slot + i, row->str);
        append_slot_update(clear, writer, i, "noted = 0", "changes() > 0");
        write_plain_fact(writer, FACT_GONE, values, from->str, clear->str);
    }
}

static GString *from_obstacle(const Layout *layout, const UniqueRule *rule)
{
    GString *from = from_table(layout);
    for (unsigned i = 0; i < rule->terms->len; i++)
        sqlite_append(from, "%s%s COLLATE %s = %s", i ? " AND " : "", rule->terms->pdata[i],
                      rule->collations->pdata[i], rule->new_values->pdata[i]);
    if (rule->predicate)
        sqlite_append(from, " AND (%s)", rule->predicate);
    return from;
}

/* SQLite lets a column be dropped that triggers name only in quotes, and then takes that for a
 * string. If the last ones were dropped and added again, nothing would show it. So the last that is
 * logged is pinned, with its place, which shows when an earlier one has gone. */
static GString *pin_of(const Table *whole, unsigned column)
{
    GString *sql = g_string_new(NULL);
    sqlite_append(sql, PIN "%u, NEW.\"%w\" WHERE 0;\n", column, whole->columns[column].name);
    return sql;
}

static GString *pin_last(const Layout *layout)
{
    unsigned last = layout->whole->column_count - 1;
    while (last && table_find_column(layout->table, layout->whole->columns[last].name) < 0)
        last--;
    return pin_of(layout->whole, last);
}

bool sqlite_trigger_keeps_places(const char *trigger, const Table *whole)
{
    const char *found = strstr(trigger, PIN);
    guint64 column = found ? g_ascii_strtoull(found + strlen(PIN), NULL, 10) : 0;
    g_autoptr(GString) pin = column < whole->column_count ? pin_of(whole, column) : NULL;
    return !found || (pin && g_str_has_prefix(found, pin->str));
}

bool sqlite_trigger_covers(const char *trigger, const Layout *layout, bool *outdated)
{
    g_auto(GStrv) notes = g_strsplit(trigger, " SET " NOTE, -1);
    g_autoptr(GString) pin = pin_last(layout);
    *outdated = g_strv_length(notes) > layout->rules->len + 1 || !strstr(trigger, pin->str);
    for (unsigned i = 0; i < layout->rules->len; i++) {
        g_autoptr(GString) from = from_obstacle(layout, layout->rules->pdata[i]);
        if (!strstr(trigger, g_string_append(from, ";\n")->str))
            return false;
    }
    return true;
}

bool sqlite_trigger_writes(const char *trigger, int64_t layout)
{
    g_autofree char *start = g_strdup_printf(") SELECT %" PRId64 ", ", layout);
    return strstr(trigger, start) != NULL;
}

static void write_obstacles(const Writer *writer, bool updating)
{
    const Layout *layout = writer->layout;
    for (unsigned i = 0; i < layout->rules->len; i++) {
        g_autoptr(GString) from = from_obstacle(layout, layout->rules->pdata[i]),
                           note = g_string_new(NULL);
        if (updating) {
            append_match(g_string_append(from, " AND NOT ("), layout, OF_OLD);
            g_string_append_c(from, ')');
        }
        append_note(note, writer, i, from->str, "changes() > 0");
        write_row(writer, FACT_PRESENT, from, note->str);
    }
}

/* What stands where the new row will be. A rowid that is yet to be chosen will be above the rest.
 */
static void write_destination(const Writer *writer, bool updating)
{
    const Layout *layout = writer->layout;
    g_autoptr(GPtrArray) values = locator(layout, OF_NEW), old = locator(layout, OF_OLD);
    g_autoptr(GString) moves = g_string_new(updating ? "" : "1");
    for (unsigned i = 0; updating && i < values->len; i++)
        sqlite_append(moves, "%s%s IS NOT %s COLLATE BINARY", i ? " OR " : "", values->pdata[i],
                      old->pdata[i]);
    g_autoptr(GString) from = from_row(layout, OF_NEW);
    g_string_append_printf(from, " AND (%s)", moves->str);
    write_row(writer, FACT_PRESENT, from, "");
    if (!updating && (layout->by_rowid || layout->key_is_rowid)) {
        GString *highest = g_string_new("coalesce((SELECT max(");
        append_key_part(highest, layout, OF_TABLE, layout->locator_width - 1);
        sqlite_append(highest, ") FROM \"%w\" AS \"%w\"), 0)", layout->whole->name, layout->alias);
        g_ptr_array_add(values, g_string_free(highest, FALSE));
    }
    write_plain_fact(writer, FACT_VACANT, values, g_string_prepend(moves, "WHERE ")->str, "");
}

static void write_departure(const Writer *writer, bool updating)
{
    const Layout *layout = writer->layout;
    g_autoptr(GPtrArray) values = locator(layout, OF_OLD);
    g_autoptr(GString) old = from_row(layout, OF_OLD), new = from_row(layout, OF_NEW);
    g_autofree char *condition = g_strdup_printf("WHERE NOT EXISTS (SELECT 1 %s)", old->str);
    g_autofree char *fact =
        updating ? g_strdup_printf("CASE WHEN EXISTS (SELECT 1 %s) THEN %d ELSE %d END", new->str,
                                   FACT_MOVED, FACT_GONE)
                 : g_strdup_printf("%d", FACT_GONE);
    write_fact(writer, fact, values, condition, "");
}

static void write_body(const Writer *writer, bool before, ChangeKind kind)
{
    if (before && kind == CHANGE_INSERT) {
        g_autoptr(GString) pin = pin_last(writer->layout);
        g_string_append(writer->sql, pin->str);
    }
    if (before)
        write_renumbering(writer);
    unsigned own_slot = writer->layout->rules->len;
    if (before || kind != CHANGE_DELETE)
        write_vanished(writer, before ? slot_count(writer->layout) : own_slot);
    if (own_slot && kind != CHANGE_INSERT && before)
        append_note(writer->sql, writer, own_slot, NULL, "1");
    if (own_slot && kind != CHANGE_INSERT && !before)
        append_slot_update(writer->sql, writer, own_slot, "noted = 0", "1");
    if (kind != CHANGE_INSERT && before)
        write_own_row(writer, FACT_PRESENT, OF_OLD);
    if (kind != CHANGE_INSERT && !before)
        write_departure(writer, kind == CHANGE_UPDATE);
    if (kind != CHANGE_DELETE && before) {
        write_obstacles(writer, kind == CHANGE_UPDATE);
        write_destination(writer, kind == CHANGE_UPDATE);
    }
    if (kind != CHANGE_DELETE && !before)
        write_own_row(writer, FACT_WRITTEN, OF_NEW);
}

static void add_triggers(Writer *writer, GPtrArray *statements)
{
    const char *table = writer->layout->whole->name;
    g_autofree char *prefix =
        g_strdup_printf("%s_%016" PRIx64 "_", writer->pipeline, table_name_id(table));
    for (unsigned i = 0; i < TRIGGERS_A_TABLE; i++) {
        const char *time = i % 2 ? "after" : "before", *event = change_kind_name(i / 2);
        g_autofree char *when = g_strdup_printf("%s %s", time, event);
        g_autofree char *keywords = g_ascii_strup(when, -1);
        writer->sql = g_string_new(NULL);
        sqlite_append(writer->sql, "CREATE TRIGGER \"%w%s_%s\" %s ON \"%w\" BEGIN\n", prefix, time,
                      event, keywords, table);
        write_body(writer, i % 2 == 0, i / 2);
        g_ptr_array_add(statements, g_string_free(g_string_append(writer->sql, "END"), FALSE));
    }
}

static void add_statement(GPtrArray *statements, const char *format, const char *pipeline,
                          const char *rest)
{
    g_ptr_array_add(statements, sqlite_format(format, pipeline, rest));
}

/* Makes the table with `fixed` columns and then numbered ones, or adds those after the first `had`.
 */
static void add_columns(GPtrArray *statements, const char *table, const char *fixed,
                        const char *prefix, unsigned had, unsigned needed)
{
    g_autoptr(GString) columns = g_string_new(fixed);
    for (unsigned i = had + 1; i <= needed; i++) {
        g_autofree char *name = g_strdup_printf("%s%u", prefix, i);
        g_string_append_printf(columns, ", %s", name);
        if (!fixed)
            add_statement(statements, "ALTER TABLE \"%w\" ADD %s", table, name);
    }
    if (fixed)
        add_statement(statements, "CREATE TABLE \"%w\" (%s)", table, columns->str);
}

/* Facts take several rows only in a log of the greatest width, so a narrower one can be widened. */
void sqlite_capture_statements(const char *pipeline, const GPtrArray *layouts, const LogRoom *room,
                               GPtrArray *statements)
{
    bool fresh = !room->width;
    Writer writer = {.pipeline = pipeline,
                     .width = MAX(room->width, LOG_LEAST_WIDTH),
                     .first_slot = room->last_slot + 1};
    g_autoptr(GString) slots = g_string_new(NULL);
    unsigned locator_width = 0;
    for (unsigned i = 0, slot = writer.first_slot; i < layouts->len; i++) {
        const Layout *layout = layouts->pdata[i];
        unsigned needed = layout->locator_width + MAX(layout->table->column_count, 1);
        writer.width = CLAMP(needed, writer.width, LOG_WIDTH_LIMIT);
        for (unsigned j = 0; j < slot_count(layout); j++)
            g_string_append_printf(slots, "%s(%u)", slots->len ? ", " : "", slot++);
        locator_width = MAX(locator_width, layout->locator_width);
    }
    g_autofree char *slot_table = g_strconcat(pipeline, SQLITE_SLOTS, NULL);
    add_columns(statements, pipeline,
                fresh ? "id INTEGER PRIMARY KEY, stamp DEFAULT (random()), layout, fact" : NULL,
                "v", room->width, writer.width);
    add_columns(statements, slot_table, fresh ? "slot INTEGER PRIMARY KEY, noted" : NULL,
                SLOT_VALUE, room->locator_width, locator_width);
    if (fresh)
        add_statement(statements, "INSERT INTO \"%w\" (slot, noted) VALUES (0, %s)", slot_table,
                      G_STRINGIFY(LOG_FORMAT));
    if (slots->len)
        add_statement(statements, "INSERT INTO \"%w\" (slot) VALUES %s", slot_table, slots->str);
    if (!fresh)
        add_statement(statements, "DROP TABLE \"%w%s\"", pipeline, SQLITE_CANARY);
    add_statement(statements, "CREATE TABLE \"%w" SQLITE_CANARY "\" (%s)", pipeline, "unused");
    add_statement(statements, "INSERT INTO \"%w" SQLITE_CANARY "\" (rowid) VALUES (%s)", pipeline,
                  room->renumbered ? "1" : "2");
    for (unsigned i = 0; i < layouts->len; i++) {
        writer.layout = layouts->pdata[i];
        add_triggers(&writer, statements);
        writer.first_slot += slot_count(writer.layout);
    }
}
