/* What a revision of the source's tables means for an Extract. A trail can tell of most
 * changes, and a new table's rows can go into it. But it cannot say that a table's rows are void.
 */
#include "engine/revise/newcomers.h"
#include "service/groups/extract/extractor.h"

typedef struct {
    Extractor *extractor;
    Revised *revised;
    GPtrArray *obstacles, *warnings;
    GHashTable *formers; /* Followed by number, until its successor is met */
    GHashTable *tables;  /* the Tables that it knew, by id */
} Review;

static bool was_dropped(const Extractor *extractor, const Table *table)
{
    g_auto(GStrv) labels = g_strsplit(extractor->pipeline.state->pipeline.dropped ?: "", "\n", -1);
    return g_strv_contains((const char *const *)labels, table->label);
}

static RowsFate review_newcomer(Review *review, const Table *table)
{
    Extractor *extractor = review->extractor;
    if (was_dropped(extractor, table)) {
        strings_add(review->obstacles, "table %s was dropped and has been created again",
                    table->label);
    } else if (extractor_was_wanted(extractor, table)) {
        strings_add(review->revised->news, "table %s is new, and is captured with its rows",
                    table->label);
        return ROWS_DUE;
    } else if (extractor->runs && !extractor->record.started) {
        strings_add(review->obstacles,
                    "table %s had no TABLE statement and no TRANDATA when the Extract was added, "
                    "so its changes since then are not kept",
                    table->label);
    } else {
        g_hash_table_add(extractor->added, (char *)table->label);
    }
    return ROWS_CAPTURED;
}

static RowsFate review_known(Review *review, const Table *table, const Followed *former,
                             Followed *followed)
{
    Csn captured = review->extractor->captured;
    RowsFate fate = (RowsFate)former->if_exists;
    const char *reason = g_hash_table_lookup(review->revised->voided, table);
    if (fate == ROWS_DUE || (fate == ROWS_COMING && captured < former->valid_from))
        return ROWS_DUE;
    if (fate == ROWS_PASSED_OVER) {
        followed->valid_from = MAX(followed->valid_from, captured);
        if (reason)
            g_hash_table_add(review->extractor->added, (char *)table->label);
    } else if (reason) {
        strings_add(review->obstacles, "table %s: %s", table->label, reason);
    } else if (former->label != table->label) {
        strings_add(review->warnings,
                    "table %s was renamed to %s, and its changes now come under that name: pumps "
                    "and Replicats need a statement for it",
                    former->label, table->label);
    } else if (followed->revisions->len &&
               ((const Revision *)followed->revisions->pdata[followed->revisions->len - 1])->until >
                   review->extractor->pipeline.job->known_at) {
        strings_add(review->revised->news, "table %s changed on the source", table->label);
    }
    return ROWS_CAPTURED;
}

/* It is no longer captured. */
static void review_parting(Review *review, const Followed *former)
{
    const Table *table = g_hash_table_lookup(review->tables, &former->id);
    if (former->if_exists == (IfExists)ROWS_PASSED_OVER || !table || table->partitioned)
        return;
    if (strings_contain(review->revised->dropped, former->label))
        strings_add(review->warnings,
                    "table %s was dropped on the source, and its rows stay on the targets",
                    former->label);
    else if (extractor_wish(review->extractor, table).rule &&
             !newcomers_kept_out(review->revised->job->plan, table))
        strings_add(review->obstacles,
                    "table %s was renamed or detached, and no TABLE statement selects it now; add "
                    "one for its new name, and keep the old",
                    former->label);
    else
        strings_add(review->revised->news, "table %s is no longer captured", former->label);
}

static void review_route(Review *review, Route *route)
{
    Followed *followed = baseline_find(review->revised->job->baseline, route->whole->id);
    gpointer number = GUINT_TO_POINTER(route->number);
    const Followed *former = g_hash_table_lookup(review->formers, number);
    RowsFate fate = ROWS_PASSED_OVER;
    if (!review->extractor->parameters && former) {
        fate = (RowsFate)former->if_exists;
        if (fate != ROWS_PASSED_OVER)
            fate = review_known(review, route->whole, former, followed);
    } else if (route->source && extractor_wish(review->extractor, route->whole).rule) {
        fate = former ? review_known(review, route->whole, former, followed)
                      : review_newcomer(review, route->whole);
    }
    if (fate != ROWS_PASSED_OVER)
        g_hash_table_remove(review->formers, number);
    route->if_exists = followed->if_exists = (IfExists)fate;
    route->valid_from = followed->valid_from;
}

static bool fail_on_obstacles(const Review *review, GError **error)
{
    const Extractor *extractor = review->extractor;
    g_autoptr(GString) text = g_string_new("the trail cannot carry all that has become of these "
                                           "tables, so their targets would differ:");
    for (unsigned i = 0; i < review->obstacles->len; i++)
        g_string_append_printf(text, "\n  - %s", (const char *)review->obstacles->pdata[i]);
    error_set(error, ERROR_FAILED, "%s", text->str);
    return error_hint(error,
                      "START EXTRACT %s SKIPTRANSACTION goes on without their changes up to now, "
                      "and with those of all other tables; then load them again on each target",
                      extractor->name);
}

bool extractor_review(void *data, Revised *revised, GError **error)
{
    Extractor *extractor = data;
    const Job *job = extractor->pipeline.job;
    g_autoptr(GPtrArray) obstacles = strings_new(), warnings = strings_new();
    g_autoptr(GHashTable) formers = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) tables = g_hash_table_new(g_int64_hash, g_int64_equal);
    Review review = {extractor, revised, obstacles, warnings, formers, tables};
    if (!extractor_check_names(extractor, revised->job->catalog, error))
        return false;
    extractor->revised |= revised->news->len != 0;
    g_ptr_array_set_size(revised->news, 0);

    GHashTableIter iterator;
    Followed *former;
    for (g_hash_table_iter_init(&iterator, job->baseline);
         g_hash_table_iter_next(&iterator, NULL, (gpointer *)&former);)
        g_hash_table_insert(formers, GUINT_TO_POINTER(former->number), former);
    for (unsigned i = 0; i < job->catalog->tables->len; i++) {
        Table *table = job->catalog->tables->pdata[i];
        g_hash_table_insert(tables, &table->id, table);
    }
    for (unsigned i = 0; i < revised->job->routes->len; i++)
        review_route(&review, revised->job->routes->pdata[i]);
    g_autoptr(GPtrArray) dropped = strings_new();
    for (g_hash_table_iter_init(&iterator, formers);
         g_hash_table_iter_next(&iterator, NULL, (gpointer *)&former);) {
        review_parting(&review, former);
        if (former->if_exists != (IfExists)ROWS_PASSED_OVER &&
            strings_contain(revised->dropped, former->label))
            strings_add(dropped, "%s", former->label);
    }
    g_ptr_array_unref(revised->dropped);
    revised->dropped = g_steal_pointer(&dropped);

    if (extractor->waives_until == CSN_NEVER)
        extractor->waives_until = revised->job->known_at;
    bool waives = extractor->pipeline.checked ? extractor->captured < extractor->waives_until
                                              : extractor->waives_until != 0;
    if (obstacles->len && !waives)
        return fail_on_obstacles(&review, error);
    for (unsigned i = 0; i < obstacles->len; i++)
        log_warning("going on as told, although %s", (const char *)obstacles->pdata[i]);
    for (unsigned i = 0; i < warnings->len; i++)
        log_warning("%s", (const char *)warnings->pdata[i]);
    return true;
}
