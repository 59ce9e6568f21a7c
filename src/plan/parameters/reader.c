/* Reads a parameter file, statement by statement. Whatever is not in the table is refused, since a
 * parameter that was passed over could change what reaches the target. After a fault it goes on
 * with the next statement, so that the user sees them all at once. */
#include "plan/parameters/readers.h"

enum {
    FAULT_LIMIT = 100
};

bool read_include(Reader *reader, GError **error)
{
    const char *path = reader_take_text(reader, "a file", error);
    return path && reader_take_options(reader, error) &&
           input_include(reader->lexer->input, path, error);
}

bool read_macro(Reader *reader, GError **error)
{
    return macros_define(&reader->lexer->macros, reader->lexer->input, error) ||
           reader_hint_usage(reader, error);
}

bool read_macro_mark(Reader *reader, GError **error)
{
    const char *mark = reader_take_text(reader, "a character", error);
    if (!mark)
        return false;
    if (strlen(mark) != 1 || !strchr("#$%!^~@|", *mark))
        return reader_fail_on_missing(reader, "one of # $ % ! ^ ~ @ |", error);
    reader->lexer->macros.mark = *mark;
    return true;
}

bool read_listing(Reader *reader, G_GNUC_UNUSED GError **error)
{
    input_set_echo(reader->lexer->input, *reader->keyword == 'L' ? reader->settings->echo : NULL);
    return true;
}

/* Sets the reader's `parameter` to what may have been meant. */
static bool fail_on_unknown(Reader *reader, const char *token, GError **error)
{
    g_autofree char *word = token_keyword(token);
    if (!g_ascii_isalpha(*word) || parameter_find(word, reader->kind, NULL)) {
        error_set(error, ERROR_FAILED, "the line should begin with a parameter and a space");
        return error_hint(error, "a comment begins with --, and a line that goes on ends with &");
    }
    const char *nearest = parameter_nearest(parameter_table, 1U << reader->kind, word);
    error_set(error, ERROR_FAILED, "%s is not a parameter that lockstep knows",
              reader->after_bad_login ? "the first word" : word);
    if (!nearest)
        return error_hint(error,
                          "docs/parameter-files.md lists them; a line that goes on ends with &");
    reader->parameter = parameter_find(nearest, reader->kind, NULL);
    return error_hint(error, "did you mean %s?", nearest);
}

/* A keyword may mean one thing to an Extract, and another to a Replicat. */
static unsigned kinds_with(const char *keyword)
{
    unsigned kinds = 0;
    for (FileKind kind = 0; kind <= FILE_DEFGEN; kind++) {
        const Parameter *row = parameter_find(keyword, kind, NULL);
        kinds |= row && row->treatment != PARAMETER_REFUSED ? row->traits & IN_ANY : 0;
    }
    return kinds;
}

/* Fails unless this file can have the reader's parameter. */
static bool admit(Reader *reader, GError **error)
{
    const Parameter *parameter = reader->parameter;
    unsigned kinds = reader->kinds & (kinds_with(reader->keyword) ?: parameter->traits);
    reader->kinds = kinds ?: reader->kinds;
    if (reader->turn && !(parameter->traits & TAKES_TURN))
        return error_set(error, ERROR_FAILED,
                         "THEN goes before a statement about tables, such as TABLE or MAP");
    if (parameter->treatment == PARAMETER_REFUSED) {
        error_set(error, ERROR_FAILED, "%s is not supported", reader->keyword);
        return error_hint(error, "%s", parameter->text);
    }
    if (!(parameter->traits & (1U << reader->kind))) {
        g_autofree char *files = parameter_files(parameter);
        return error_set(error, ERROR_FAILED, "%s belongs in another kind of file: %s",
                         reader->keyword, files);
    }
    if (parameter->traits & ONLY_SYNC && !reader->for_sync) {
        error_set(error, ERROR_FAILED, "%s is only for the files of `lockstep sync`",
                  reader->keyword);
        return error_hint(error, reader->kind == FILE_EXTRACT
                                     ? "give the TABLE a WHERE or a FILTER"
                                     : "give the column its type on the target yourself");
    }
    return !reader->for_sync || parameter->traits & FOR_SYNC || reader_fail_on_sync(reader, error);
}

/* What follows a parameter without effect is not checked, but it must not hide one that has. */
static bool pass_over(Reader *reader, GError **error)
{
    reader_notice(reader, "%s has no effect: %s", reader->keyword, reader->parameter->text);
    const Parameter *options = reader->parameter->options;
    for (const char *word, *keyword; (word = lexer_peek(reader->lexer));) {
        if (options && keyword_place(options->keywords, word) >= 0)
            return reader_take_options(reader, error);
        lexer_take(reader->lexer);
        const Parameter *other = parameter_find(word, reader->kind, &keyword);
        if (keyword_place("PASSWORD DDL", word) >= 0)
            lexer_take(reader->lexer);
        else if (other && other->treatment != PARAMETER_NOTICE &&
                 other->traits & (1U << reader->kind))
            return error_set(error, ERROR_FAILED, "%s needs a line of its own", keyword);
    }
    return true;
}

/* Leaves the lexer at the next statement, even if it fails. */
static bool read_statement(Reader *reader, const char *keyword, GError **error)
{
    Lexer *lexer = reader->lexer;
    const Parameter *parameter = parameter_find(keyword, reader->kind, &reader->keyword);
    reader->parameter = reader->option = parameter;
    reader->statement = reader->keyword;
    reader->subject = reader->settings;
    bool ok = parameter ? admit(reader, error) : fail_on_unknown(reader, keyword, error);
    bool to_semicolon = reader->parameter && reader->parameter->traits & TO_SEMICOLON;
    if (ok && parameter->traits & READS_ITSELF)
        return parameter->read(reader, error);
    bool skips = !ok || parameter->traits & IS_COMMENT;
    if (skips || !(to_semicolon ? lexer_read_to_semicolon : lexer_read_line)(lexer, error)) {
        lexer_skip(lexer, to_semicolon);
        return ok && skips;
    }
    if (parameter->treatment == PARAMETER_NOTICE)
        return pass_over(reader, error);
    return (!parameter->read || parameter->read(reader, error)) &&
           reader_take_options(reader, error);
}

/* Sets *keyword to NULL at the end of the file. */
static bool begin_statement(Reader *reader, const char **keyword, GError **error)
{
    reader->parameter = NULL;
    bool ok = lexer_read_keyword(reader->lexer, keyword, error);
    bool then = ok && *keyword && g_ascii_strcasecmp(*keyword, "THEN") == 0;
    reader->turn = then ? ++reader->group->turns : 0;
    if (then && (ok = lexer_read_keyword(reader->lexer, keyword, error)) && !*keyword)
        return error_set(error, ERROR_FAILED,
                         "THEN goes before a statement about tables, such as TABLE or MAP");
    if (!ok)
        lexer_skip(reader->lexer, false);
    return ok;
}

static void read_statements(Reader *reader)
{
    const Lexer *lexer = reader->lexer;
    while (reader->faults->len < FAULT_LIMIT && !input_is_spent(lexer->input)) {
        if (reader->guesses && !(reader->kinds & (reader->kinds - 1)))
            return;
        GError *fault = NULL;
        const char *keyword;
        if (begin_statement(reader, &keyword, &fault) && !keyword)
            return;
        Conduct before;
        memcpy(&before, &reader->conduct, sizeof before);
        bool ok = !fault && read_statement(reader, keyword, &fault);
        reader->after_bad_login = !ok && reader->parameter &&
                                  keyword_place("SOURCEDB TARGETDB USERID PASSWORD TRANLOGOPTIONS",
                                                reader->parameter->keywords) >= 0;
        if (ok && !reader->unused_keyword &&
            memcmp((char *)&before, (char *)&reader->conduct, sizeof before) != 0) {
            reader->unused_keyword = reader->statement;
            reader->unused_origin = reader_origin(reader);
        }
        if (ok)
            continue;
        error_context(&fault, "%s, line %u", lexer->path, lexer->line);
        g_ptr_array_add(reader->faults, fault);
        /* There is no telling where a broken macro ends. */
        if (reader->parameter && reader->parameter->traits & READS_ITSELF)
            return;
    }
}

/* The statement that the file cannot do without, if it lacks one. */
static const char *missing_keyword(const Reader *reader)
{
    const Group *group = reader->group;
    const Settings *settings = reader->settings;
    bool replicat = reader->kind == FILE_REPLICAT;
    if (reader->kind == FILE_MANAGER || reader->kind == FILE_GLOBALS)
        return NULL;
    if (reader->kind == FILE_DEFGEN && !settings->definitions)
        return "DEFSFILE";
    if (reader->kind != FILE_DEFGEN && !group->name && !settings->source_is_table &&
        !settings->special_run)
        return replicat ? "REPLICAT" : "EXTRACT";
    for (unsigned i = 0; i < group->rules->len; i++)
        if (((const Rule *)group->rules->pdata[i])->kind == (replicat ? RULE_MAP : RULE_TABLE))
            return NULL;
    return replicat ? "MAP" : "TABLE";
}

static gint by_priority(gconstpointer a, gconstpointer b)
{
    return (int)(((const AccessRule *)a)->priority - ((const AccessRule *)b)->priority);
}

/* The reader comes with its `kind`, `for_sync` and `faults`. There is a group even after faults. */
static Group *read_file(Reader *reader, const char *path)
{
    Group *group = reader->group =
        group_new(reader->kind == FILE_REPLICAT ? GROUP_REPLICAT : GROUP_EXTRACT);
    group->has_file = true;
    reader->settings = group->settings;
    reader->kinds = IN_ANY;
    GError *fault = NULL;
    g_autoptr(GHashTable) secrets = reader->secrets = g_hash_table_new(NULL, NULL);
    g_autoptr(Lexer) lexer = reader->lexer = lexer_open(path, &fault);
    if (lexer) {
        input_set_echo(lexer->input, group->settings->echo);
        read_statements(reader);
        if (reader->unused_keyword && !reader->faults->len)
            strings_add(
                group->settings->notices,
                "%s: %s has no effect: it governs only the TABLE or MAP statements after it",
                reader->unused_origin, reader->unused_keyword);
        g_array_sort(group->settings->manager.access, by_priority);
    }
    reader_hide_secrets(reader, reader->shown ?: group->settings->echo);
    const char *missing = lexer && !reader->faults->len ? missing_keyword(reader) : NULL;
    if (missing) {
        reader->parameter = parameter_find(missing, reader->kind, &reader->statement);
        error_set(&fault, ERROR_FAILED, "%s has no %s statement", path, missing);
        reader_hint_usage(reader, &fault);
    }
    if (lexer && !fault && !input_is_spent(lexer->input) && reader->faults->len < FAULT_LIMIT)
        reader_check_outputs(reader, &fault);
    if (fault)
        g_ptr_array_add(reader->faults, fault);
    return group;
}

static GPtrArray *faults_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)g_error_free);
}

static Group *read_or_fail(const char *path, FileKind kind, bool for_sync, GError **error)
{
    g_autoptr(GPtrArray) faults = faults_new();
    g_autoptr(Group) group =
        read_file(&(Reader){.kind = kind, .for_sync = for_sync, .faults = faults}, path);
    if (!faults->len)
        return g_steal_pointer(&group);
    g_autoptr(GString) text = g_string_new(NULL);
    for (unsigned i = 0; i < faults->len; i++)
        g_string_append_printf(text, "%s%s", i ? "\n" : "", ((GError *)faults->pdata[i])->message);
    error_set(error, ERROR_FAILED, "%s", text->str);
    return NULL;
}

Group *group_read(const char *path, GroupKind kind, GError **error)
{
    return read_or_fail(path, kind == GROUP_EXTRACT ? FILE_EXTRACT : FILE_REPLICAT, false, error);
}

Group *group_read_for_sync(const char *path, GroupKind kind, GError **error)
{
    return read_or_fail(path, kind == GROUP_EXTRACT ? FILE_EXTRACT : FILE_REPLICAT, true, error);
}

Group *group_read_defgen(const char *path, GError **error)
{
    return read_or_fail(path, FILE_DEFGEN, false, error);
}

Settings *settings_read(const char *path, FileKind kind, GError **error)
{
    if (kind == FILE_GLOBALS && !g_file_test(path, G_FILE_TEST_EXISTS | G_FILE_TEST_IS_SYMLINK))
        return settings_new();
    g_autoptr(Group) group = read_or_fail(path, kind, false, error);
    return group ? settings_share(group->settings) : NULL;
}

static FileKind guess_kind(const char *path)
{
    g_autofree char *name = g_path_get_basename(path);
    if (g_ascii_strcasecmp(name, "GLOBALS") == 0)
        return FILE_GLOBALS;
    if (g_ascii_strcasecmp(name, "mgr.prm") == 0)
        return FILE_MANAGER;
    g_autoptr(GPtrArray) faults = faults_new();
    Reader trial = {.kind = FILE_EXTRACT, .guesses = true, .faults = faults};
    group_free(read_file(&trial, path));
    return g_bit_nth_lsf(trial.kinds, -1);
}

void settings_conceal(const char *path, GString *text)
{
    g_autoptr(GPtrArray) faults = faults_new();
    group_free(
        read_file(&(Reader){.kind = guess_kind(path), .faults = faults, .shown = text}, path));
}

Settings *settings_check(const char *path, bool for_sync, FileKind *kind, GPtrArray *faults)
{
    *kind = guess_kind(path);
    g_autoptr(Group) group =
        read_file(&(Reader){.kind = *kind, .for_sync = for_sync, .faults = faults}, path);
    if (*kind == FILE_EXTRACT && !for_sync && !faults->len && !group->settings->outputs->len) {
        GError *fault = NULL;
        error_set(&fault, ERROR_FAILED, "%s does not say where the Extract writes", path);
        error_hint(&fault, "put EXTTRAIL, RMTTRAIL, EXTFILE, RMTFILE or RMTTASK before the TABLE");
        g_ptr_array_add(faults, fault);
    }
    return settings_share(group->settings);
}
