/* Tables, rows and changes from short texts, for the tests of expressions and mapping. */
#pragma once

#include "model/cast.h"
#include "model/tokens.h"
#include "plan/formula/facts.h"

static Arena arena;

/* "id:i name ts:m". A name with * after it is part of the key; the default kind is text. */
static inline Table *define(Catalog *catalog, const char *schema, const char *name,
                            const char *columns)
{
    static const char letters[] = " oifbtndTmz";
    g_auto(GStrv) words = g_strsplit(columns, " ", -1);
    Table *table = table_new(schema, name, g_strv_length(words));
    for (unsigned i = 0; words[i]; i++) {
        const char *kind = strchr(words[i], ':');
        g_autofree char *own = g_strndup(words[i], strcspn(words[i], ":*"));
        table->columns[i] = (Column){intern(own), .scale = -1, .type = "some type",
                                     .kind = kind ? strchr(letters, kind[1]) - letters : KIND_TEXT};
        if (strchr(words[i], '*'))
            table->key[table->key_count++] = i;
    }
    g_ptr_array_add(catalog->tables, table);
    return table;
}

/* "1|Ann|~|?": ~ is NULL, and ? is absent. */
static inline const Value *row_of(const Table *table, const char *text)
{
    g_auto(GStrv) fields = g_strsplit(text, "|", -1);
    g_assert_cmpuint(g_strv_length(fields), ==, table->column_count);
    Value *row = arena_new(&arena, Value, table->column_count);
    for (unsigned i = 0; fields[i]; i++) {
        row[i] = value_copy(&arena, value_of(fields[i], strlen(fields[i])));
        if (*fields[i] == '~' || *fields[i] == '?')
            row[i] = *fields[i] == '~' ? NULL_VALUE : ABSENT_VALUE;
        else
            g_assert_null(value_cast(KIND_TEXT, 0, &table->columns[i], &arena, &row[i]));
    }
    return row;
}

/* "I row", "D row", "U row", "U old>new" or "T". In lower case it is a cascade. */
static inline Change change_of(const Table *table, const char *text)
{
    Change change = {table, .kind = strchr("IUDT", g_ascii_toupper(*text)) - "IUDT",
                     .cascade = g_ascii_islower(*text)};
    if (change.kind == CHANGE_TRUNCATE)
        return change;
    g_auto(GStrv) rows = g_strsplit(text + 2, ">", 2);
    const Value *first = row_of(table, rows[0]);
    change.before = change.kind == CHANGE_INSERT ? NULL : first;
    change.after = change.kind == CHANGE_DELETE ? NULL : rows[1] ? row_of(table, rows[1]) : first;
    return change;
}

static inline void append_value(GString *out, ValueKind kind, Value value)
{
    if (value.state == VALUE_SET)
        value_append_text(out, kind, value);
    else
        g_string_append_c(out, value.state == VALUE_NULL ? '~' : '?');
}

static inline Facts some_facts(void)
{
    static const MapFailure failure = {"23505", "duplicate key", false};
    UserToken tokens[] = {{"TKN-CSN", value_of("41", 2)},
                          {"none", NULL_VALUE},
                          {"ts", value_of("2024-03-01 00:30:00.25", 22)},
                          {"at", value_of("2024-02-29 22:29:00+00", 22)}};
    /* 2024-02-29 22:30:00.25 UTC */
    return (Facts){42,
                   1709245800250000,
                   7,
                   {42, 3, 1200},
                   .number = 2,
                   .output = 9,
                   .tokens = tokens_extend(ABSENT_VALUE, tokens, G_N_ELEMENTS(tokens), &arena),
                   .failure = &failure};
}

/* ... in what is expected stands for any text. */
static inline void expect(const char *about, const char *found, const char *expected)
{
    g_autoptr(GString) pattern = g_string_new(expected);
    bool wild = g_string_replace(pattern, "...", "*", 0);
    if (wild ? !g_pattern_match_simple(pattern->str, found) : !g_str_equal(found, expected)) {
        g_test_message("%.200s\n   gave %s\n    not %s", about, found, expected);
        g_test_fail();
    }
}
