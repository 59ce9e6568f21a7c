/* Finds the statements that concern a table, and each one's target. */
#include "plan/mapping/program.h"
#include "plan/matcher.h"
#include "plan/suggest.h"

/* A rule or an exclusion. The matchers go by `name` alone, since a table may have no schema. */
typedef struct {
    const Pattern *pattern;
    const Rule *rule;
    Pattern name;
} Entry;

struct Mapper {
    const Group *group;
    MapperOptions options;
    Catalog *catalog;
    GHashTable *targets; /* a folded name to the catalog's tables that have it */
    Entry *entries;      /* in the file's order */
    Matcher *matcher;
    GHashTable *bound; /* a definition to its mappings */
};

/* A statement that matches the table, or the partitioned table that it is part of. */
typedef struct {
    const Entry *entry;
    const Table *matched;
    Commission job;
    bool dropped;
} Candidate;

void mapper_use_catalog(Mapper *mapper, const Catalog *catalog)
{
    Catalog *old = mapper->catalog;
    mapper->options.catalog = mapper->catalog = catalog ? catalog_ref(catalog) : NULL;
    catalog_free(old);
    g_hash_table_remove_all(mapper->targets);
    for (unsigned i = 0; catalog && i < catalog->tables->len; i++) {
        const Table *table = catalog->tables->pdata[i];
        g_auto(Subject) name = subject_of(table->name);
        GPtrArray *namesakes = g_hash_table_lookup(mapper->targets, name.folded);
        if (!namesakes)
            g_hash_table_insert(mapper->targets, g_strdup(name.folded),
                                namesakes = g_ptr_array_new());
        g_ptr_array_add(namesakes, (Table *)table);
    }
}

Mapper *mapper_new(const Group *group, const MapperOptions *options)
{
    unsigned rules = group->rules->len, count = rules + group->exclusions->len;
    Mapper *mapper = g_new(Mapper, 1);
    *mapper = (Mapper){group,
                       *options,
                       .targets = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                                        (GDestroyNotify)g_ptr_array_unref),
                       .entries = g_new(Entry, count + 1),
                       .matcher = matcher_new(),
                       .bound = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)table_unref,
                                                      (GDestroyNotify)g_ptr_array_unref)};
    for (unsigned i = 0; i < count; i++) {
        const Rule *rule = i < rules ? group->rules->pdata[i] : NULL;
        const Pattern *pattern = rule ? rule->source : group->exclusions->pdata[i - rules];
        mapper->entries[i] = (Entry){pattern, rule, {.name = pattern->name}};
        matcher_add(mapper->matcher, &mapper->entries[i].name, &mapper->entries[i]);
    }
    mapper_use_catalog(mapper, options->catalog);
    return mapper;
}

void mapper_free(Mapper *mapper)
{
    if (!mapper)
        return;
    g_hash_table_unref(mapper->bound);
    g_hash_table_unref(mapper->targets);
    catalog_free(mapper->catalog);
    matcher_free(mapper->matcher);
    g_free(mapper->entries);
    g_free(mapper);
}

static gint by_place(gconstpointer a, gconstpointer b)
{
    const Entry *first = ((const Candidate *)a)->entry, *second = ((const Candidate *)b)->entry;
    return (first > second) - (first < second);
}

static bool selects(const Rule *rule)
{
    return rule && (rule->kind == RULE_TABLE || rule->kind == RULE_MAP);
}

/* The rules that match, in the file's order; none if the table is excluded. In an engine without
 * schemas, what stands before a name is the database's, and there is just the one. */
static GArray *find_candidates(const Mapper *mapper, const Table *source)
{
    GArray *candidates = g_array_new(FALSE, FALSE, sizeof(Candidate));
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    unsigned excluded = 0, readmitted = 0;
    for (const Table *table = source; table; table = table_partitioned_parent(table)) {
        g_auto(Subject) schema = subject_of(table->schema);
        g_auto(Subject) name = subject_of(table->name);
        g_autoptr(GPtrArray) found = matcher_find(mapper->matcher, &schema, &name);
        for (unsigned i = 0; i < found->len; i++) {
            const Entry *entry = found->pdata[i];
            if ((table->schema && !name_matches(&entry->pattern->schema, &schema)) ||
                !g_hash_table_add(seen, (Entry *)entry))
                continue;
            if (!entry->rule)
                excluded = MAX(excluded, entry->pattern->turn + 1);
            else
                g_array_append_vals(candidates, &(Candidate){entry, .matched = table}, 1);
            readmitted = selects(entry->rule) ? MAX(readmitted, entry->pattern->turn) : readmitted;
        }
    }
    g_array_sort(candidates, by_place);
    return g_array_set_size(candidates, excluded > readmitted ? 0 : candidates->len);
}

bool mapper_concerns(const Mapper *mapper, const char *schema, const char *name)
{
    g_autoptr(GArray) candidates =
        find_candidates(mapper, &(Table){.schema = schema, .name = name});
    for (unsigned i = 0; i < candidates->len; i++)
        if (selects(g_array_index(candidates, Candidate, i).entry->rule))
            return true;
    return false;
}

/* 0: it is another name; 1: it differs in case, where that does not count; 2: it is the same. */
static int likeness(const char *real, const char *wanted, bool exact)
{
    if (!g_strcmp0(real, wanted))
        return 2;
    g_auto(Subject) a = subject_of(real), b = subject_of(wanted);
    return !exact && g_str_equal(a.folded, b.folded);
}

/* NULL if there is none, or several that are equally like it. */
static const Table *find_table(const Mapper *mapper, const Pattern *target, const char *schema,
                               const char *name)
{
    g_auto(Subject) subject = subject_of(name);
    const GPtrArray *namesakes = g_hash_table_lookup(mapper->targets, subject.folded);
    const Table *best = NULL;
    int most = 0;
    for (unsigned i = 0; namesakes && i < namesakes->len; i++) {
        const Table *table = namesakes->pdata[i];
        int like = likeness(table->schema, schema, target->schema.exact) *
                   likeness(table->name, name, target->name.exact);
        best = like > most ? table : like == most ? NULL : best;
        most = MAX(most, like);
    }
    return best;
}

static const char *expand(const Name *name, const char *source)
{
    g_autofree char *text = name->glob ? name_expand(name, source ?: "") : g_strdup(source);
    return text && *text ? intern(text) : NULL;
}

/* A target without schemas has SCHEMA_NAME for a table of another schema than the default. */
static const Table *find_target(const Mapper *mapper, const Pattern *target, const Table *source,
                                const char *name)
{
    const char *usual = mapper->options.default_schema;
    const char *schema = expand(&target->schema, source->schema ?: usual);
    if (usual)
        return find_table(mapper, target, schema, name)
                   ?: target->schema.glob ? NULL
                                          : find_table(mapper, target, usual, name);
    g_autofree char *joined = g_strconcat(schema ?: "", "_", name, NULL);
    bool bare = !schema || !target->schema.wild || g_str_equal(schema, "public");
    return (schema && target->schema.glob ? find_table(mapper, target, NULL, joined) : NULL)
               ?: bare ? find_table(mapper, target, NULL, name)
                       : NULL;
}

static bool fail_on_target(const Mapper *mapper, const Commission *job, GError **error)
{
    g_autofree char *name = name_spell(job->schema, job->name);
    Nearest nearest = {.typed = job->name};
    for (unsigned i = 0; i < mapper->catalog->tables->len; i++) {
        const Table *table = mapper->catalog->tables->pdata[i];
        nearest_offer(&nearest, table->name, table->schema != job->schema, table->label);
    }
    error_set(error, ERROR_FAILED, "the target has no table %s", name);
    if (nearest.best)
        error_hint(error, "did you mean %s?", (const char *)nearest.best);
    return error_hint(error, "create it, or leave its source out with MAPEXCLUDE");
}

/* Names the table that find_target would find once it is made. */
static bool name_missing(const Mapper *mapper, Commission *job)
{
    const Pattern *target = job->rule->target;
    const char *usual = mapper->options.default_schema;
    const char *schema = expand(&target->schema, job->source->schema ?: usual) ?: usual;
    job->shares_target = false;
    job->schema = usual ? schema : NULL;
    if (!usual && schema && target->schema.wild && !g_str_equal(schema, "public")) {
        g_autofree char *joined = g_strconcat(schema, "_", job->name, NULL);
        job->name = intern(joined);
    }
    int most = 0;
    for (unsigned i = 0; usual && i <= mapper->catalog->tables->len; i++) {
        const char *real = i ? ((Table *)mapper->catalog->tables->pdata[i - 1])->schema : usual;
        int like = likeness(real, schema, target->schema.exact);
        job->schema = like > most ? intern(real) : job->schema;
        most = MAX(most, like);
    }
    return true;
}

/* Under its parent's statement, a partition goes to the target's partition of the same name if
 * there is one, and otherwise to where the parent goes. */
static bool aim(const Mapper *mapper, Commission *job, const Table *matched, bool lenient,
                GError **error)
{
    const Pattern *target = job->rule->target;
    const Table *source = job->source;
    bool renamed = target && (matched == source || !name_is_any(&target->name));
    job->schema = target ? expand(&target->schema, source->schema) : source->schema;
    job->name = renamed ? expand(&target->name, matched->name) : source->name;
    job->shares_target = renamed && matched != source;
    if (!mapper->catalog)
        return true;
    job->existing = find_target(mapper, target, source, job->name);
    for (const Table *whole = source;
         !job->existing && target->name.wild && (whole = table_partitioned_parent(whole));) {
        job->existing = find_target(mapper, target, whole, expand(&target->name, whole->name));
        job->shares_target = true;
    }
    if (!job->existing)
        return lenient ? name_missing(mapper, job) : fail_on_target(mapper, job, error);
    const Table *part =
        job->shares_target ? find_target(mapper, target, source, source->name) : NULL;
    for (const Table *whole = part; whole && job->shares_target;
         whole = table_partitioned_parent(whole)) {
        if (whole->label == job->existing->label) {
            job->existing = part;
            job->shares_target = false;
        }
    }
    job->schema = job->existing->schema;
    job->name = job->existing->name;
    return true;
}

static bool is_exception(const Candidate *candidate)
{
    return candidate->job.rule->clauses->exceptions_only;
}

/* Above 0 if the second names the table more closely, below if the first does. */
static int compare_closeness(const Candidate *first, const Candidate *second)
{
    const Rule *a = first->job.rule, *b = second->job.rule;
    const Table *source = first->job.source;
    int lead = a->source->name.wild - b->source->name.wild;
    lead = lead ?: pattern_covers(a->source, b->source) - pattern_covers(b->source, a->source);
    lead = lead ?: (second->matched == source) - (first->matched == source);
    if (lead || a->kind != RULE_TABLE)
        return lead;
    return clauses_are_empty(b->clauses) ? -1 : clauses_are_empty(a->clauses);
}

/* Of two statements for one pair of tables the closer holds, or of two wildcards the first. Two
 * that spell the source out need ALLOWDUPTARGETMAP. */
static bool settle_twins(Candidate *first, Candidate *second, GError **error)
{
    const Rule *a = first->job.rule, *b = second->job.rule;
    if (first->dropped || second->dropped || first->job.schema != second->job.schema ||
        first->job.name != second->job.name || a->output != b->output || is_exception(first) ||
        is_exception(second) || b->conduct.allows_duplicate_maps)
        return true;
    int lead = compare_closeness(first, second);
    if (lead || a->source->name.wild) {
        (lead > 0 ? first : second)->dropped = true;
        return true;
    }
    error_set(error, ERROR_FAILED, "it sends %s to the same table as %s", first->job.source->label,
              a->source->origin);
    return error_hint(error, "remove one of the two, or put ALLOWDUPTARGETMAP before them");
}

static bool in_context(const Commission *job, GError **error)
{
    const Pattern *pattern = job->rule->source;
    return name_is_literal(&pattern->name)
               ? error_context(error, "%s", pattern->origin ?: "")
               : error_context(error, "%s, for %s", pattern->origin ?: "", job->source->label);
}

/* Leaves undropped the candidates that fire, each with its job. */
static bool choose(const Mapper *mapper, const Commission *common, GArray *candidates, bool lenient,
                   GError **error)
{
    Candidate *all = (Candidate *)candidates->data;
    unsigned best = 0;
    for (unsigned i = 0; i < candidates->len; i++) {
        const Rule *rule = all[i].entry->rule;
        all[i].job = *common;
        all[i].job.rule = rule;
        g_ptr_array_extend((GPtrArray *)common->excluded, rule->excluded_columns, NULL, NULL);
        if (rule->kind == RULE_MAP && !is_exception(&all[i]))
            best = MAX(best, rule_map_rank(rule, false));
    }
    for (unsigned i = 0; i < candidates->len; i++) {
        const Rule *rule = all[i].job.rule;
        all[i].dropped = !selects(rule) || (rule->kind == RULE_MAP && !is_exception(&all[i]) &&
                                            rule_map_rank(rule, false) < best);
        bool ok = all[i].dropped || aim(mapper, &all[i].job, all[i].matched, lenient, error);
        for (unsigned j = 0; ok && j < i; j++)
            ok = settle_twins(&all[j], &all[i], error);
        if (!ok)
            return in_context(&all[i].job, error);
    }
    return true;
}

static bool add_mapping(const Mapper *mapper, const Candidate *candidate, GPtrArray *mappings,
                        GError **error)
{
    Mapping *last = mappings->len ? mappings->pdata[mappings->len - 1] : NULL;
    if (is_exception(candidate) && last && last->exception)
        return error_set(error, ERROR_FAILED, "the MAP before it has an exception map already");
    if (is_exception(candidate))
        return !last || (last->exception = mapping_new(&candidate->job, error));
    Mapping *mapping = mapping_new(&candidate->job, error);
    if (!mapping)
        return false;
    g_ptr_array_add(mappings, mapping);
    Commission job = candidate->job;
    job.rule = job.rule->clauses->exception;
    return !job.rule ||
           (aim(mapper, &job, candidate->matched, false, error) &&
            (mapping->exception = mapping_new(&job, error))) ||
           error_context(error, "MAPEXCEPTION");
}

static void aim_clear(gpointer aim)
{
    g_ptr_array_unref(((Aim *)aim)->excluded);
}

static GArray *list_aims(const Mapper *mapper, const Table *source, bool lenient, GError **error)
{
    g_autoptr(GArray) candidates = find_candidates(mapper, source);
    g_autoptr(GPtrArray) excluded = g_ptr_array_new();
    Commission common = {mapper->group, &mapper->options, .source = source, .excluded = excluded};
    if (!choose(mapper, &common, candidates, lenient, error))
        return NULL;
    GArray *aims = g_array_new(FALSE, FALSE, sizeof(Aim));
    g_array_set_clear_func(aims, aim_clear);
    for (unsigned i = 0; i < candidates->len; i++) {
        const Candidate *candidate = &g_array_index(candidates, Candidate, i);
        const Commission *job = &candidate->job;
        if (!candidate->dropped && !is_exception(candidate))
            g_array_append_vals(aims,
                                &(Aim){job->rule, job->schema, job->name, job->existing,
                                       job->shares_target, g_ptr_array_ref(excluded)},
                                1);
    }
    return aims;
}

GArray *mapper_aim(const Mapper *mapper, const Table *source, GError **error)
{
    return list_aims(mapper, source, true, error);
}

GArray *mapper_aims(const Mapper *mapper, const Table *source)
{
    g_autoptr(GError) cause = NULL;
    return list_aims(mapper, source, false, &cause) ?: g_array_new(FALSE, FALSE, sizeof(Aim));
}

const Aim *aims_find(const GArray *aims, const Rule *rule)
{
    for (unsigned i = 0; i < aims->len; i++)
        if (g_array_index(aims, Aim, i).rule == rule)
            return &g_array_index(aims, Aim, i);
    return NULL;
}

const Group *mapper_group(const Mapper *mapper)
{
    return mapper->group;
}

const GPtrArray *mapper_bind(Mapper *mapper, const Table *source, GError **error)
{
    const GPtrArray *known = g_hash_table_lookup(mapper->bound, source);
    if (known)
        return known;
    g_autoptr(GArray) candidates = find_candidates(mapper, source);
    g_autoptr(GPtrArray) excluded = g_ptr_array_new();
    g_autoptr(GPtrArray) mappings = g_ptr_array_new_with_free_func((GDestroyNotify)mapping_free);
    Commission common = {mapper->group, &mapper->options, .source = source, .excluded = excluded};
    if (!choose(mapper, &common, candidates, false, error))
        return NULL;
    for (unsigned i = 0; i < candidates->len; i++) {
        const Candidate *candidate = &g_array_index(candidates, Candidate, i);
        if (!candidate->dropped && !add_mapping(mapper, candidate, mappings, error)) {
            in_context(&candidate->job, error);
            return NULL;
        }
    }
    g_hash_table_insert(mapper->bound, table_ref(source), mappings);
    return g_steal_pointer(&mappings);
}
