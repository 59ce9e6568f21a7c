/* What the cuts of loaded tables mean for the outlets. */
#include "base/log.h"
#include "engine/replicat/outlet_parts.h"

static const LoadedCut *cut_of(const Outlets *outlets, const char *schema, const char *name)
{
    g_autofree char *key = table_name_key(schema, name, outlets->job->target_driver->folds_names);
    return outlets->cuts ? g_hash_table_lookup(outlets->cuts, key) : NULL;
}

Csn outlets_cut(const Outlets *outlets, const Table *table)
{
    const LoadedCut *cut = cut_of(outlets, table->schema, table->name);
    return cut ? cut->low : 0;
}

void outlets_find_cut(const Outlets *outlets, Outlet *outlet)
{
    const Table *table = outlet->route->existing;
    const LoadedCut *cut = cut_of(outlets, table->schema, table->name);
    outlet->cut = cut ? *cut : (LoadedCut){0};
}

void outlets_note_outdated(Outlets *outlets, const Table *definition)
{
    g_autoptr(GArray) aims = mapper_aims(outlets->mapper, definition);
    Csn until = aims->len ? CSN_NEVER : 0;
    for (unsigned i = 0; i < aims->len; i++) {
        const Table *table = g_array_index(aims, Aim, i).existing;
        const LoadedCut *cut = table ? cut_of(outlets, table->schema, table->name) : NULL;
        until = cut && !cut->mixed ? MIN(until, cut->low) : 0;
    }
    g_hash_table_insert(outlets->outdated, table_ref(definition), g_memdup2(&until, sizeof until));
}

bool outlets_outdate(const Outlets *outlets, const Table *definition, Csn csn)
{
    const Csn *until = g_hash_table_lookup(outlets->outdated, definition);
    return until && csn <= *until;
}

void outlets_use_cuts(Outlets *outlets, GHashTable *cuts)
{
    g_clear_pointer(&outlets->cuts, g_hash_table_unref);
    outlets->cuts = cuts;
    g_hash_table_remove_all(outlets->outdated);
    for (unsigned i = 0; i < outlets->all->len; i++)
        outlets_find_cut(outlets, outlets->all->pdata[i]);
}

Csn outlets_last_fed(const Outlets *outlets, const LoadedCut *cut, bool *keyless)
{
    Csn last = 0;
    *keyless = false;
    for (unsigned i = 0; i < outlets->all->len; i++) {
        const Outlet *outlet = outlets->all->pdata[i];
        if (!g_str_equal(outlet->cut.mark, cut->mark))
            continue;
        last = MAX(last, outlet->last_csn);
        *keyless |= !outlet->route->target->key_count || outlet->mapping->inserts_only;
    }
    return last;
}

bool outlets_check_onset(Outlets *outlets, const Table *source, Csn since, GHashTable *marks,
                         GError **error)
{
    if (!outlets_concern(outlets, source))
        return true;
    g_autoptr(GArray) aims = mapper_aims(outlets->mapper, source);
    for (unsigned i = 0; i < aims->len; i++) {
        const Aim *aim = &g_array_index(aims, Aim, i);
        const LoadedCut *cut = cut_of(outlets, aim->schema, aim->name);
        if (!cut || cut->low >= since || (marks && !g_hash_table_contains(marks, cut->mark)))
            continue;
        g_autofree char *text = g_strdup_printf(
            "table %s was loaded as of CSN %" G_GUINT64_FORMAT
            ", but the trail has the changes to %s only after CSN %" G_GUINT64_FORMAT
            ", where its Extract or pump took it up",
            cut->name, cut->low, source->label, since);
        if (aim->rule->conduct.handles_collisions) {
            log_warning("%s; HANDLECOLLISIONS cannot bring back those in between", text);
            continue;
        }
        error_set(error, ERROR_GAP, "%s", text);
        return error_hint(error,
                          "load it again, for example by `lockstep copy` with --if-exists truncate "
                          "and --scn %" G_GUINT64_FORMAT " or later, and start the Replicat",
                          since);
    }
    return true;
}
