/* One table's definition, split into the bare table, its indexes and its foreign keys. */
#include "drivers/mysql/catalog/catalog.h"
#include "drivers/mysql/schema/schema.h"
#include "drivers/mysql/sql_text.h"

typedef struct {
    const Extraction *extraction;
    const Route *route;
    const char *name; /* on the target, quoted */
} Work;

static bool matches(const char *pattern, const char *text)
{
    return text_matches(pattern, text, G_REGEX_RAW);
}

static bool is_foreign_key(const char *item)
{
    return g_str_has_prefix(item, "CONSTRAINT ") && my_find_words(item, "FOREIGN KEY ");
}

static bool is_index(const char *item)
{
    return *item != '`' && matches("^((UNIQUE|FULLTEXT|SPATIAL|VECTOR) )?KEY ", item);
}

static const char *item_name(const char *item)
{
    const char *quote = strchr(item, '`');
    return quote && !g_str_has_prefix(item, "PRIMARY") ? my_take_name(&quote) : "PRIMARY";
}

static void leave_out(const Work *work, const char *what, const char *name, const char *why,
                      const char *whom)
{
    strings_add(work->extraction->script->not_carried, "%s %s of table %s (%s %s)", what, name,
                work->route->whole->name, why, whom);
}

static void add_alteration(const Work *work, Phase phase, const char *what, const GPtrArray *items)
{
    if (!items->len)
        return;
    g_autoptr(GString) sql = g_string_new("ALTER TABLE ");
    g_string_append(sql, work->name);
    for (unsigned i = 0; i < items->len; i++)
        g_string_append_printf(sql, "%s\n  ADD %s", i ? "," : "", (const char *)items->pdata[i]);
    g_autofree char *label = g_strdup_printf("%s of table %s", what, work->route->target_name);
    script_add(work->extraction->script, phase, work->route, label,
               g_string_append_c(sql, ';')->str);
}

/* NULL if the target will lack the parent. */
static char *foreign_key_on_target(const Work *work, const char *item)
{
    const char *start = my_find_words(item, "REFERENCES ") + strlen("REFERENCES "), *end = start;
    const char *parent_name = my_take_name(&end);
    const Route *parent =
        *end == '.' ? NULL : g_hash_table_lookup(work->extraction->routes, parent_name);
    const char *lacking = parent ? my_excluded_column_in(parent, end) : parent_name;
    if (!lacking && !parent->selected->filter)
        return g_strdup_printf("%.*s%s%s", (int)(start - item), item,
                               my_quote_name(parent->target_name), end);
    leave_out(work, "foreign key", item_name(item),
              lacking ? "it needs" : "a filter leaves out rows of", lacking ?: parent_name);
    return NULL;
}

static void replace_span(GString *text, const char *start, const char *end, const char *with)
{
    gssize position = start - text->str;
    g_string_insert(g_string_erase(text, position, end - start), position, with);
}

static const char *end_of_type(const char *item)
{
    static const char *const attributes[] = {
        " NOT NULL",       " NULL",     " DEFAULT ",  " GENERATED ",
        " AUTO_INCREMENT", " COMMENT ", " INVISIBLE", " /*!"};
    const char *end = item + strlen(item);
    for (size_t i = 0; i < G_N_ELEMENTS(attributes); i++)
        end = MIN(end, my_find_words(item, attributes[i]) ?: end);
    return end;
}

/* The catalog has the labels and constants that SHOW CREATE garbles. */
static char *column_on_target(const Work *work, const Column *column, const char *item)
{
    g_autoptr(GString) text = g_string_new(item);
    const char *type = my_token_end(text->str) + 1;
    if (column->target_type)
        replace_span(text, type, end_of_type(text->str), column->target_type);
    else if (column->labels)
        replace_span(text, type, my_find_words(type, " ") ?: strchr(type, '\0'), column->type);

    const char *value = my_find_words(text->str, " DEFAULT '");
    if (value && column->default_kind == DEFAULT_CONSTANT) {
        value = strchr(value, '\'');
        const char *end = my_token_end(value);
        g_autofree char *literal = column->kind == KIND_BYTES
                                       ? g_strdup_printf("x'%s'", column->default_text + 2)
                                       : my_quote_literal(column->default_text);
        if (memchr(value, '?', end - value) || !g_utf8_validate(value, end - value, NULL))
            replace_span(text, value, end, literal);
    }
    return my_localize(work->extraction, text->str);
}

/* NULL if the target will lack it. */
static char *item_on_target(const Work *work, const char *item)
{
    const Table *selected = work->route->selected;
    int column = *item == '`' ? table_find_column(selected, item_name(item)) : -1;
    if (*item == '`' && column < 0)
        return NULL;
    const char *body = my_find_words(item, "(") ?: "";
    const char *end = my_find_words(body, "REFERENCES ") ?: strchr(body, '\0');
    g_autofree char *own = g_strndup(body, end - body);
    const char *excluded = my_excluded_column_in(work->route, own);
    if (excluded) {
        leave_out(work,
                  column >= 0      ? "column"
                  : is_index(item) ? "index"
                                   : "constraint",
                  item_name(item), "it needs", excluded);
        return NULL;
    }
    if (is_foreign_key(item))
        return foreign_key_on_target(work, item);
    return column >= 0 ? column_on_target(work, &selected->columns[column], item)
                       : my_localize(work->extraction, item);
}

/* Removes `words` and the value after them. */
static bool cut_option(GString *options, const char *words)
{
    const char *at = my_find_words(options->str, words);
    if (at)
        g_string_erase(options, at - options->str, my_token_end(at + strlen(words)) - at);
    return at != NULL;
}

/* An engine that keeps its rows elsewhere would have the load write them there again. */
static GString *options_on_target(const Work *work, const char *text)
{
    GString *options = g_string_new(text);
    cut_option(options, " AUTO_INCREMENT=");
    if (!matches("^( /\\*.*?\\*/)* ENGINE=(?i:InnoDB|MyISAM|Aria|MEMORY|ARCHIVE|CSV|ROCKSDB)\\b",
                 text)) {
        leave_out(work, "the storage", "engine", "it becomes", "InnoDB");
        g_string_assign(options, " ENGINE=InnoDB");
        const char *charset = my_find_words(text, " DEFAULT CHARSET=");
        if (charset)
            g_string_append_len(options, charset, my_token_end(strchr(charset, '=') + 1) - charset);
    }
    bool placed = cut_option(options, " TABLESPACE ");
    while (cut_option(options, " DATA DIRECTORY=") || cut_option(options, " INDEX DIRECTORY="))
        placed = true;
    if (placed)
        leave_out(work, "the storage", "place", "the target chooses", "its own");
    const char *partitions = my_find_words(options->str, "\n");
    const char *excluded = partitions ? my_excluded_column_in(work->route, partitions) : NULL;
    if (excluded) {
        leave_out(work, "the", "partitions", "they need", excluded);
        g_string_truncate(options, partitions - options->str);
    }
    return options;
}

/* The number of leading items that the table cannot be made without: an auto-increment column needs
 * an index, and without a primary key the rows are stored by a unique one. The indexes before these
 * stay too, so that their order is kept. */
static unsigned count_needed(const Work *work, const GPtrArray *items)
{
    const Table *table = work->route->selected;
    g_autofree char *counter = NULL;
    for (unsigned i = 0; i < table->column_count; i++)
        if (table->columns[i].default_kind == DEFAULT_SEQUENCE)
            counter = g_strconcat("(", my_quote_name(table->columns[i].name), NULL);
    unsigned needed = 0;
    bool primary = false, counted = !counter;
    for (unsigned i = 0; i < items->len; i++) {
        const char *item = items->pdata[i];
        primary |= g_str_has_prefix(item, "PRIMARY KEY");
        bool counts = !counted && (primary || is_index(item)) && my_find_words(item, counter);
        counted |= counts;
        if (counts || (!primary && g_str_has_prefix(item, "UNIQUE KEY")))
            needed = i + 1;
    }
    return needed;
}

static void add_steps(const Work *work, const GPtrArray *items, const char *options)
{
    /* Other engines copy the whole table to add an index. */
    unsigned needed = work->route->whole->blocks ? count_needed(work, items) : items->len;
    g_autoptr(GPtrArray) indexes = g_ptr_array_new(), special = g_ptr_array_new();
    g_autoptr(GPtrArray) foreign_keys = g_ptr_array_new(), one = g_ptr_array_new();
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql, "CREATE TABLE %s (", work->name);
    for (unsigned i = 0; i < items->len; i++) {
        char *item = items->pdata[i];
        if (is_foreign_key(item))
            g_ptr_array_add(foreign_keys, item);
        else if (i >= needed && is_index(item))
            g_ptr_array_add(matches("^(FULLTEXT|VECTOR)", item) ? special : indexes, item);
        else
            g_string_append_printf(sql, "%s\n  %s", i ? "," : "", item);
    }
    g_string_append_printf(sql, "\n)%s;", options);
    g_autofree char *label = g_strconcat("table ", work->route->target_name, NULL);
    script_add(work->extraction->script, PHASE_TABLES, work->route, label, sql->str);
    add_alteration(work, PHASE_INDEXES, "the indexes", indexes);
    /* InnoDB builds only one of these at a time. */
    g_ptr_array_set_size(one, 1);
    for (unsigned i = 0; i < special->len; i++) {
        one->pdata[0] = special->pdata[i];
        add_alteration(work, PHASE_INDEXES, "an index", one);
    }
    add_alteration(work, PHASE_TRIGGERS, "the foreign keys", foreign_keys);
}

/* A check that is part of a column's definition can be had as the table's. */
static void add_pieces(const Work *work, const GPtrArray *items)
{
    Script *script = work->extraction->script;
    const Route *route = work->route;
    for (unsigned i = 0; i < items->len; i++) {
        const char *item = items->pdata[i];
        const char *check = *item == '`' ? my_find_words(item, " CHECK (") : NULL;
        PieceKind kind = *item == '`'           ? PIECE_COLUMN
                         : is_foreign_key(item) ? PIECE_FOREIGN_KEY
                         : is_index(item)       ? PIECE_INDEX
                                                : PIECE_CHECK;
        if (kind != PIECE_CHECK || g_str_has_prefix(item, "CONSTRAINT "))
            script_add_piece(script, kind, route, item_name(item), item);
        if (check) {
            g_autofree char *clause =
                g_strconcat("CONSTRAINT ", my_quote_name(item_name(item)), check, NULL);
            script_add_piece(script, PIECE_CHECK, route, item_name(item), clause);
        }
    }
}

static void extract_table(const Extraction *extraction, const Route *route, const char *text)
{
    Work work = {extraction, route, my_quote_name(route->target_name)};
    g_auto(MyDefinition) definition = {0};
    my_definition_parse(&definition, text);
    g_autoptr(GPtrArray) items = strings_new();
    for (unsigned i = 0; i < definition.items->len; i++) {
        char *item = item_on_target(&work, definition.items->pdata[i]);
        if (item)
            g_ptr_array_add(items, item);
    }
    g_autoptr(GString) options = options_on_target(&work, definition.options);
    add_steps(&work, items, options->str);
    add_pieces(&work, items);
}

bool my_extract_tables(const Extraction *extraction, const GPtrArray *routes, GError **error)
{
    g_autoptr(GPtrArray) tables = g_ptr_array_new(), texts = strings_new();
    for (unsigned i = 0; i < routes->len; i++)
        g_ptr_array_add(tables, ((Route *)routes->pdata[i])->whole);
    if (!my_show_create_tables(extraction->my, (Table *const *)tables->pdata, tables->len, texts,
                               error))
        return false;
    for (unsigned i = 0; i < routes->len; i++)
        extract_table(extraction, routes->pdata[i], texts->pdata[i]);
    return true;
}
