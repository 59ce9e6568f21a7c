#include "engine/replicat/reshape.h"

#include "base/log.h"
#include "engine/alter/replay.h"
#include "plan/mapping/clauses.h"
#include "plan/mapping/ddl.h"

enum {
    RETRY_MS = 1000 /* unless DDLERROR says */
};

typedef struct {
    Job *job;
    Outlets *outlets;
    const Settings *settings;
    Replay replay;

    const Ddl *ddl;
    unsigned number; /* of that record, from 1 */
    Aim at;          /* the target that is being seen to */
    unsigned parts;  /* that are replayed there */
    Diagnosis diagnosis;
} Reshaper;

static void disconnect(Reshaper *reshaper)
{
    g_clear_pointer(&reshaper->replay.target, connection_close);
    g_clear_pointer(&reshaper->replay.marks, g_hash_table_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reshaper, disconnect)

static bool reconnect(Reshaper *reshaper, GError **error)
{
    Replay *replay = &reshaper->replay;
    replay->revision = NULL;
    return replay->marks ||
           ((replay->target ||
             (replay->target = job_open_target(reshaper->job, reshaper->job->stop, error))) &&
            replay_resume(replay, error) && outlets_forget(reshaper->outlets, error));
}

/* Chooses a step for a table of the target. True if that has been taken. */
static bool is_done(Reshaper *reshaper, const char *step, unsigned number, const char *schema,
                    const char *name)
{
    Replay *replay = &reshaper->replay;
    g_autofree char *text = g_strdup_printf("%s %u %s %s", step, number, schema ?: "", name);
    replay->step = value_hash(value_of_text(text), 0);
    replay->schema = schema;
    replay->name = name;
    return replay_is_marked(replay);
}

/* As the target spells it, or NULL. */
static const char *find_column(const Table *table, const char *name)
{
    const char *found = NULL;
    for (unsigned i = 0; table && i < table->column_count; i++)
        if (table->columns[i].name == name ||
            (!found && !g_ascii_strcasecmp(table->columns[i].name, name)))
            found = table->columns[i].name;
    return found;
}

static bool pairs_names(const Rule *rule)
{
    return !rule->clauses->has_colmap || rule->clauses->uses_defaults;
}

/* The target's column that a source column fills because of its name, or NULL. */
static const char *namesake(const Aim *aim, const char *name)
{
    return pairs_names(aim->rule) && !ddl_rule_assigns(aim->rule, name)
               ? find_column(aim->existing, name)
               : NULL;
}

/* The change without the columns that the target does without, and the parts that it leaves out. */
static Revision *fit_revision(const Reshaper *reshaper)
{
    const Aim *aim = &reshaper->at;
    const Revision *revision = reshaper->ddl->revision;
    const Table *before = revision->before, *after = revision->after;
    g_autofree const char **olds = g_new0(const char *, before->column_count + 1);
    g_autofree const char **news = g_new0(const char *, after->column_count + 1);
    bool creates = reshaper->ddl->kind == DDL_CREATE;
    for (unsigned i = 0; i < before->column_count; i++)
        olds[i] = namesake(aim, before->columns[i].name);
    for (unsigned i = 0; i < after->column_count; i++) {
        const Column *column = &after->columns[i];
        int from = revision->origins[i].position;
        const char *own = namesake(aim, column->name);
        bool comes =
            creates || from < 0 || (reshaper->ddl->kind == DDL_FINISH && column->generated);
        if (comes)
            news[i] = own ?: pairs_names(aim->rule) ? column->name : NULL;
        else if (before->columns[from].name == column->name)
            news[i] = own;
        else
            news[i] = olds[from] ? column->name : own;
        if (from >= 0 && news[i] && !olds[from])
            olds[from] = before->columns[from].name;
    }
    Revision *fitted = revision_reshape(revision, olds, news);
    Table *tables[] = {fitted->before, fitted->after};
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        if (!(reshaper->parts & PART_INDEXES) || (aim->shared && !creates))
            list_narrow(&tables[i]->indexes, tables[i]->indexes, NULL);
        if (reshaper->parts & PART_TABLE)
            continue;
        list_narrow(&tables[i]->checks, tables[i]->checks, NULL);
        list_narrow(&tables[i]->foreign_keys, tables[i]->foreign_keys, NULL);
    }
    return fitted;
}

/* Leaves the columns nothing to gain. */
static void spare_columns(const Revision *revision)
{
    for (unsigned i = 0; i < revision->after->column_count; i++) {
        Column *column = &revision->after->columns[i];
        *column = (Column){column->name,  column->kind,         column->size,
                           column->scale, .type = column->type, .native = column->native};
    }
}

static bool is_changed(const Revision *revision, unsigned position)
{
    int to = revision_successor(revision, position);
    const Column *old = &revision->before->columns[position];
    return to < 0 || revision->after->columns[to].name != old->name ||
           revision->after->columns[to].type != old->type;
}

static bool check_unnamed(const Rule *rule, const char *column, GError **error)
{
    return !(ddl_rule_reads(rule, column) || ddl_rule_assigns(rule, column)) ||
           error_set(error, ERROR_FAILED, "%s names column %s in a clause, which may need editing",
                     rule->source->origin, column);
}

static bool check_clauses(const Reshaper *reshaper, GError **error)
{
    const Revision *revision = reshaper->ddl->revision;
    const Rule *rule = reshaper->at.rule;
    for (unsigned i = 0; i < revision->before->column_count; i++)
        if (is_changed(revision, i) &&
            !check_unnamed(rule, revision->before->columns[i].name, error))
            return false;
    for (unsigned i = 0; i < revision->after->column_count; i++) {
        const char *name = revision->after->columns[i].name;
        int from = revision->origins[i].position;
        if ((from < 0 || revision->before->columns[from].name != name) &&
            !check_unnamed(rule, name, error))
            return false;
    }
    return true;
}

/* Why no change may be replayed under the statement, or NULL. */
static const char *find_bar(const Reshaper *reshaper)
{
    const Rule *rule = reshaper->at.rule;
    const Conduct *conduct = &rule->conduct;
    if (reshaper->settings->overrides_definitions)
        return "OVERRIDE takes the place of the trail's definitions";
    if (conduct->inserts_all_records || conduct->inserts_updates || conduct->inserts_deletes)
        return "its MAP keeps a history";
    for (unsigned i = 0; i < rule->clauses->tests->len; i++) {
        g_autofree char *text =
            g_ascii_strup(g_array_index(rule->clauses->tests, RowTest, i).expression, -1);
        if (strstr(text, "@RANGE"))
            return "other Replicats write its other ranges";
    }
    return NULL;
}

/* For columns whose changes are not replayed. It fails where values would go to the wrong one. */
static bool check_columns(const Reshaper *reshaper, GError **error)
{
    const Aim *aim = &reshaper->at;
    const Revision *revision = reshaper->ddl->revision;
    const Table *before = revision->before, *after = revision->after;
    for (unsigned i = 0; i < before->column_count; i++) {
        const char *name = before->columns[i].name;
        int to = revision_successor(revision, i), heir = table_find_column(after, name);
        bool fills = namesake(aim, name);
        if (heir >= 0 && heir != to && (fills || ddl_rule_reads(aim->rule, name)))
            return error_set(error, ERROR_FAILED,
                             "it is not replicated, and %s is now the name of another column",
                             name);
        if (heir < 0 && fills && to >= 0 && !ddl_rule_reads(aim->rule, after->columns[to].name))
            return error_set(error, ERROR_FAILED,
                             "it is not replicated, and %s still has the column %s",
                             aim->existing->label, name);
        if (heir < 0 && fills && to < 0)
            log_warning("column %s was dropped from %s; in %s it is no longer written", name,
                        after->label, aim->existing->label);
    }
    for (unsigned i = 0; pairs_names(aim->rule) && i < after->column_count; i++) {
        const char *name = after->columns[i].name;
        const Origin *origin = &revision->origins[i];
        if (origin->position < 0 && !find_column(aim->existing, name))
            log_warning("column %s was added to %s, and %s lacks it", name, after->label,
                        aim->existing->label);
        else if (origin->position < 0 && origin->fill.state == VALUE_SET)
            log_warning("column %s was added to %s with a value in each row; see that the earlier "
                        "rows of %s have it",
                        name, after->label, aim->existing->label);
    }
    return true;
}

static bool create_table(Reshaper *reshaper, GError **error)
{
    const Aim *aim = &reshaper->at;
    bool begun = is_done(reshaper, "create", reshaper->number, aim->schema, aim->name);
    if (aim->existing && !begun)
        return true;
    if (aim->rule->clauses->has_colmap)
        return error_set(error, ERROR_FAILED,
                         "%s has a COLMAP, so its target's columns are unknown",
                         aim->rule->source->origin);
    return (begun || replay_mark(&reshaper->replay, error)) &&
           replay_create(&reshaper->replay, error);
}

/* Partitions change together, and through their root. */
static bool alter_table(Reshaper *reshaper, GError **error)
{
    const Aim *aim = &reshaper->at;
    const Table *table = aim->existing;
    while (table->partition && table->parents->len)
        table = table->parents->pdata[0];
    if (is_done(reshaper, "alter", aim->shared ? 0 : reshaper->number, table->schema, table->name))
        return true;
    if (reshaper->parts & PART_TABLE)
        return check_clauses(reshaper, error) && replay_alter(&reshaper->replay, error);

    /* Just the indexes. */
    Revision *fitted = reshaper->replay.revision;
    g_autoptr(Table) after = table_copy(fitted->before);
    g_autoptr(Revision) indexes = revision_new(fitted->before, after, fitted->from, fitted->until);
    g_ptr_array_unref(after->indexes);
    after->indexes = g_ptr_array_ref(fitted->after->indexes);
    reshaper->replay.revision = indexes;
    return replay_alter(&reshaper->replay, error);
}

static bool finish_table(Reshaper *reshaper, GError **error)
{
    const Aim *aim = &reshaper->at;
    is_done(reshaper, "finish", reshaper->number, aim->schema, aim->name);
    if (!(reshaper->parts & PART_TABLE))
        spare_columns(reshaper->replay.revision);
    return replay_finish(&reshaper->replay, error);
}

static bool rename_table(Reshaper *reshaper, const Aim *old, GError **error)
{
    Aim *aim = &reshaper->at;
    if (!old || !old->existing || old->existing == aim->existing ||
        is_done(reshaper, "rename", reshaper->number, old->schema, old->name))
        return true;
    if (aim->existing)
        return error_set(error, ERROR_FAILED, "the target has both %s and %s", old->existing->label,
                         aim->existing->label);
    if (!(reshaper->parts & PART_NAME))
        return error_set(error, ERROR_FAILED,
                         "it is not replicated, and the target has no table %s", aim->name);
    aim->existing = old->existing;
    return replay_rename(&reshaper->replay, aim->schema, aim->name, error);
}

/* Returns with `again` once it has renamed the table, whose aims are then out of date. */
static bool see_to(Reshaper *reshaper, const Aim *old, bool *again, GError **error)
{
    const Ddl *ddl = reshaper->ddl;
    Aim *aim = &reshaper->at;
    const Table *existing = aim->existing, *table = existing ?: old ? old->existing : NULL;
    reshaper->parts =
        ddl->parts & ddl_choose(reshaper->settings->ddl.clauses, ddl->kind, aim->schema, aim->name);
    if (existing && outlets_cut(reshaper->outlets, existing) >= ddl->revision->until)
        return true;
    const char *bar = reshaper->parts ? find_bar(reshaper) : NULL;
    if (bar)
        return (ddl->kind == DDL_CREATE && existing) || error_set(error, ERROR_FAILED, "%s", bar);
    if (reshaper->parts && table && !outlets_check_free(reshaper->outlets, table, error))
        return false;
    g_autoptr(Revision) fitted = reshaper->replay.revision = fit_revision(reshaper);
    if (!rename_table(reshaper, old, error))
        return false;
    if ((*again = aim->existing != existing))
        return true;
    if (ddl->kind == DDL_CREATE)
        return !reshaper->parts || create_table(reshaper, error);
    if (!existing)
        return !reshaper->parts ||
               error_set(error, ERROR_FAILED, "the target has no table %s", aim->name);
    if (ddl->kind == DDL_ALTER && !(reshaper->parts & PART_TABLE) &&
        !check_columns(reshaper, error))
        return false;
    return !(reshaper->parts & ~PART_NAME) ||
           (ddl->kind == DDL_ALTER ? alter_table : finish_table)(reshaper, error);
}

static bool fail_unmapped(const Revision *revision, GError **error)
{
    error_set(error, ERROR_FAILED, "no MAP takes the changes of %s under its new name",
              revision->before->label);
    return error_hint(error, "put %s into a MAP statement", revision->after->label);
}

static bool see_to_targets(Reshaper *reshaper, GError **error)
{
    const Revision *revision = reshaper->ddl->revision;
    for (unsigned next = 0;;) {
        g_autoptr(GArray) olds = outlets_aim(reshaper->outlets, revision->before, error);
        g_autoptr(GArray) news =
            olds ? outlets_aim(reshaper->outlets, revision->after, error) : NULL;
        if (!news || next >= news->len)
            return news && (news->len || !olds->len || fail_unmapped(revision, error));
        bool again = false;
        Aim *aim = &reshaper->at;
        *aim = g_array_index(news, Aim, next);
        aim->shared |= aim->existing && aim->existing->partition;
        if (!see_to(reshaper, aims_find(olds, aim->rule), &again, error) ||
            (reshaper->parts && !outlets_forget(reshaper->outlets, error)))
            return false;
        next += !again;
    }
}

/* The first rule for the database's code, or else the first for DEFAULT; or NULL. */
static const ErrorRule *find_rule(const Reshaper *reshaper)
{
    const GArray *rules = reshaper->settings->ddl.errors;
    const char *codes[] = {reshaper->diagnosis.code, "DEFAULT"};
    for (size_t i = 0; i < G_N_ELEMENTS(codes); i++) {
        for (unsigned j = 0; j < rules->len; j++) {
            const DdlErrorRule *rule = &g_array_index(rules, DdlErrorRule, j);
            if (g_str_equal(rule->rule.code, codes[i]) &&
                ddl_choose(rule->clauses, reshaper->ddl->kind, reshaper->at.schema,
                           reshaper->at.name) &
                    (reshaper->parts ?: PART_ALL))
                return &rule->rule;
        }
    }
    return NULL;
}

static bool try_record(Reshaper *reshaper, GError **error)
{
    const Table *table = reshaper->ddl->revision->after;
    reshaper->at = (Aim){.schema = table->schema, .name = table->name};
    reshaper->parts = 0;
    if (reconnect(reshaper, error) && see_to_targets(reshaper, error))
        return true;
    const Connection *target = reshaper->replay.target;
    reshaper->diagnosis = target && target->driver->target->diagnose
                              ? target->driver->target->diagnose(target, *error)
                              : (Diagnosis){0};
    disconnect(reshaper);
    return false;
}

static bool take_record(Reshaper *reshaper, bool *skips, GError **error)
{
    const Ddl *ddl = reshaper->ddl;
    g_autofree char *text = ddl_describe(ddl);
    const char *what = text ?: ddl->revision->after->label;
    if (reshaper->settings->ddl.reports && ddl->parts)
        log_info("DDL at CSN %" G_GUINT64_FORMAT ", %s", reshaper->replay.csn, what);
    for (int64_t tries = 0;; tries++) {
        g_autoptr(GError) cause = NULL;
        if (try_record(reshaper, &cause))
            return true;
        if (!error_is(cause, ERROR_FAILED) && !error_is(cause, ERROR_REJECTED))
            return error_pass(error, &cause);
        error_context(&cause, "cannot follow the schema change at CSN %" G_GUINT64_FORMAT " (%s)",
                      reshaper->replay.csn, what);
        const ErrorRule *rule = find_rule(reshaper);
        if (rule && tries < rule->retries) {
            if (!stop_sleep(reshaper->job->stop, (int)(rule->delay / 1000) ?: RETRY_MS, error))
                return false;
            continue;
        }
        bool ruled = rule && rule->action != ACTION_ABEND;
        if (!ruled && !*skips) {
            cause->code = ERROR_FAILED;
            error_hint(&cause, "bring the target and the MAP in line yourself, and start again; "
                               "SKIPTRANSACTION then passes over this change, and over no rows");
            return error_pass(error, &cause);
        }
        log_warning("%.*s; going on, as %s says", (int)strcspn(cause->message, "\n"),
                    cause->message, ruled ? "DDLERROR" : "SKIPTRANSACTION");
        *skips &= ruled;
        return reconnect(reshaper, error);
    }
}

bool reshape_targets(Job *job, Outlets *outlets, Csn csn, const GArray *records, bool *skips,
                     GError **error)
{
    g_auto(Reshaper) reshaper = {job, outlets, outlets_parameters(outlets)->settings,
                                 .replay = {job, .csn = csn}};
    bool any = false;
    for (unsigned i = 0; i < records->len; i++) {
        const Ddl *ddl = reshaper.ddl = &g_array_index(records, Ddl, i);
        reshaper.number = i + 1;
        if (!outlets_concern(outlets, ddl->revision->before) &&
            !outlets_concern(outlets, ddl->revision->after))
            continue;
        if (!reconnect(&reshaper, error))
            return false;
        if (is_done(&reshaper, "record", reshaper.number, NULL, ""))
            continue;
        any = true;
        if (!take_record(&reshaper, skips, error) ||
            !(is_done(&reshaper, "record", reshaper.number, NULL, "") ||
              replay_mark(&reshaper.replay, error)))
            return false;
    }
    *skips &= !any;
    return true;
}
