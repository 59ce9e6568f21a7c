/* Which tables an Extract follows, and what it wants of each. */
#include "plan/mapping/clauses.h"
#include "plan/mapping/mapper.h"
#include "plan/unmatched.h"
#include "service/groups/extract/extractor.h"

/* The `output` of a rule that stands for no TABLE statement. */
#define STANDBY UINT_MAX

Pattern *extract_localise(const Pattern *pattern, const Connection *source)
{
    Pattern *copy = pattern_copy(pattern);
    if (source->driver->default_schema)
        return copy;
    g_clear_pointer(&copy->schema.glob, g_free);
    g_clear_pointer(&copy->schema.key, g_free);
    copy->schema = (Name){0};
    return copy;
}

static void add_standby(Group *group, Pattern *pattern, bool whole_rows)
{
    Rule *rule = group_add_rule(group, RULE_TABLE, pattern, NULL);
    rule->output = STANDBY;
    rule->conduct.logs_all_columns = whole_rows;
}

static void add_selected(Group *group, const Group *parameters, const Connection *source)
{
    for (unsigned i = 0; i < parameters->rules->len; i++) {
        const Rule *rule = parameters->rules->pdata[i];
        if (rule->kind == RULE_TABLE)
            group_add_rule(group, RULE_TABLE, extract_localise(rule->source, source), NULL)
                ->conduct = rule->conduct;
    }
    for (unsigned i = 0; i < parameters->exclusions->len; i++)
        g_ptr_array_add(group->exclusions,
                        extract_localise(parameters->exclusions->pdata[i], source));
}

static GPtrArray *read_patterns(const json_t *texts)
{
    GPtrArray *patterns = patterns_new();
    for (size_t i = 0; i < json_array_size(texts); i++) {
        Pattern *pattern =
            group_parse_pattern(json_string_value(json_array_get(texts, i)) ?: "", NULL);
        if (pattern)
            g_ptr_array_add(patterns, pattern);
    }
    return patterns;
}

bool extractor_plan(Extractor *extractor, const Connection *source, GError **error)
{
    g_autoptr(GPtrArray) logged = patterns_new();
    g_autoptr(Plan) plan = plan_from_selection(&(Selection){0}, error);
    if (!plan || !trandata_patterns(extractor->home, source, logged, error))
        return false;
    Group *group = plan->extract;
    g_ptr_array_set_size(group->rules, 0);
    if (extractor->parameters)
        add_selected(group, extractor->parameters, source);
    for (unsigned i = 0; i < logged->len; i++)
        add_standby(group, pattern_copy(logged->pdata[i]), true);
    /* Until there is a file to say what it wants, it must be ready for whatever that may be. */
    g_autoptr(GPtrArray) earlier = read_patterns(extractor->record.tables);
    for (unsigned i = 0; !extractor->parameters && i < earlier->len; i++)
        add_standby(group, pattern_copy(earlier->pdata[i]), false);
    if (!extractor->parameters && !group->rules->len)
        add_standby(group, pattern_new_any(), false);

    g_clear_pointer(&extractor->rules, matcher_free);
    extractor->rules = matcher_new();
    for (unsigned i = 0; i < group->rules->len; i++)
        matcher_add(extractor->rules, ((const Rule *)group->rules->pdata[i])->source,
                    group->rules->pdata[i]);
    Job *job = extractor->pipeline.job;
    g_clear_pointer(&job->own_plan, plan_free);
    job->plan = job->own_plan = plan_copy(plan);
    g_clear_pointer(&extractor->own->plan, plan_free);
    extractor->own->plan = g_steal_pointer(&plan);
    return true;
}

static GPtrArray *find_rules(const Extractor *extractor, const Table *table)
{
    GPtrArray *rules = g_ptr_array_new();
    for (; table; table = table_partitioned_parent(table)) {
        g_auto(Subject) schema = subject_of(table->schema), name = subject_of(table->name);
        g_ptr_array_extend_and_steal(rules, matcher_find(extractor->rules, &schema, &name));
    }
    return rules;
}

Wish extractor_wish(const Extractor *extractor, const Table *table)
{
    Wish wish = {0};
    g_autoptr(GPtrArray) rules = find_rules(extractor, table);
    for (unsigned i = 0; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];
        const Conduct *conduct = &rule->conduct;
        if (rule->output != STANDBY && !wish.rule)
            wish.rule = rule;
        wish.whole_rows |= conduct->logs_all_columns || conduct->gets_update_befores ||
                           conduct->whole_updates || conduct->whole_deletes;
    }
    return wish;
}

static bool any_matches(const json_t *texts, const Table *table)
{
    g_autoptr(GPtrArray) patterns = read_patterns(texts);
    for (; table; table = table_partitioned_parent(table))
        for (unsigned i = 0; i < patterns->len; i++)
            if (pattern_matches(patterns->pdata[i], table->schema, table->name))
                return true;
    return false;
}

bool extractor_was_wanted(const Extractor *extractor, const Table *table)
{
    return any_matches(extractor->record.tables, table) &&
           !any_matches(extractor->record.exclusions, table);
}

static void write_pattern(json_t *texts, GHashTable *written, const Pattern *pattern)
{
    GString *text = g_string_new(NULL);
    pattern_append(text, pattern);
    if (!g_hash_table_contains(written, text->str))
        json_array_append_new(texts, json_string(text->str));
    g_hash_table_add(written, g_string_free(text, FALSE));
}

void extractor_record_plan(Extractor *extractor)
{
    const Group *group = extractor->own->plan->extract;
    g_autoptr(GHashTable) written = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    json_array_clear(extractor->record.tables);
    for (unsigned i = 0; i < group->rules->len; i++)
        write_pattern(extractor->record.tables, written,
                      ((const Rule *)group->rules->pdata[i])->source);
    g_hash_table_remove_all(written);
    json_array_clear(extractor->record.exclusions);
    for (unsigned i = 0; i < group->exclusions->len; i++)
        write_pattern(extractor->record.exclusions, written, group->exclusions->pdata[i]);
}

static bool was_followed(const Extractor *extractor, const Pattern *pattern)
{
    g_autoptr(GString) text = g_string_new(NULL);
    pattern_append(text, pattern);
    const json_t *texts = extractor->record.tables;
    for (size_t i = 0; i < json_array_size(texts); i++)
        if (g_strcmp0(json_string_value(json_array_get(texts, i)), text->str) == 0)
            return true;
    return false;
}

bool extractor_check_names(const Extractor *extractor, const Catalog *catalog, GError **error)
{
    g_autoptr(GHashTable) used = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < catalog->tables->len; i++) {
        g_autoptr(GPtrArray) rules = find_rules(extractor, catalog->tables->pdata[i]);
        for (unsigned j = 0; j < rules->len; j++)
            g_hash_table_add(used, rules->pdata[j]);
    }
    const GPtrArray *rules = extractor->own->plan->extract->rules;
    for (unsigned i = 0; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];
        if (rule->output == STANDBY || g_hash_table_contains(used, rule))
            continue;
        if (name_is_literal(&rule->source->name) && !was_followed(extractor, rule->source))
            return fail_on_unmatched_table(rule->source, catalog, error);
        if (!extractor->pipeline.checked)
            log_warning("%s matches no table at present", rule->source->origin);
    }
    return true;
}

static bool maps_by_old_rows(Mapper *mapper, const Table *table, bool *whole, GError **error)
{
    const GPtrArray *mappings = mapper_bind(mapper, table, error);
    for (unsigned i = 0; mappings && i < mappings->len; i++)
        *whole |= ((const Mapping *)mappings->pdata[i])->needs_old_rows;
    return mappings != NULL;
}

bool extractor_mark_whole(Extractor *extractor, GError **error)
{
    const GPtrArray *routes = extractor->pipeline.job->routes;
    /* A log that lockstep writes itself cannot change its form while it has unread changes. */
    const SourceOps *ops = extractor->pipeline.job->source_driver->source;
    bool always = ops->publish && !ops->log_whole_rows;
    g_autoptr(Mapper) mapper =
        extractor->parameters && !extractor_plain_output(extractor)
            ? mapper_new(extractor->parameters, &(MapperOptions){.surroundings = {"", "", ""}})
            : NULL;
    for (unsigned i = 0; i < routes->len; i++) {
        Route *route = routes->pdata[i];
        if (!route->source)
            continue;
        bool whole = always || extractor_wish(extractor, route->whole).whole_rows;
        /* What a statement cannot do with a table, its changes will show in their turn. */
        if (mapper &&
            !maps_by_old_rows(mapper, route->source, &whole,
                              extractor->pipeline.checked ? NULL : error) &&
            !extractor->pipeline.checked)
            return false;
        route->selected->needs_old_rows = route->source->needs_old_rows = whole;
    }
    return true;
}

static bool is_plain(const Rule *rule)
{
    const Conduct *conduct = &rule->conduct;
    return rule->kind == RULE_TABLE && !rule->target && clauses_are_empty(rule->clauses) &&
           !rule->excluded_columns->len && !conduct->ignores_inserts && !conduct->ignores_updates &&
           !conduct->ignores_deletes && !conduct->ignores_truncates && !conduct->inserts_updates &&
           !conduct->inserts_deletes && !conduct->updates_deletes && !conduct->inserts_all_records;
}

const Output *extractor_plain_output(const Extractor *extractor)
{
    const Group *parameters = extractor->parameters;
    const GArray *outputs = parameters->settings->outputs;
    const Output *output = outputs->len == 1 ? &g_array_index(outputs, Output, 0) : NULL;
    if (!output || output->kind != OUTPUT_TRAIL || text_is_url(output->name))
        return NULL;
    for (unsigned i = 0; i < parameters->rules->len; i++)
        if (!is_plain(parameters->rules->pdata[i]))
            return NULL;
    return output;
}
