#include "service/net/omissions.h"

#include "base/file.h"

struct Omissions {
    const Mapper *mapper;
    unsigned output;
    char *path;
    GHashTable *keys;        /* a set, interned: the file's lines */
    GHashTable *definitions; /* a set: those that have been noted */
    GPtrArray *joining;      /* keys that are selected now; they stay until the output says so */
    Csn held;
    Onsets *onsets;
};

/* False if the table does not go to the output. */
static bool announce(Omissions *omissions, const Table *table, Csn since)
{
    g_autoptr(GArray) aims = mapper_aims(omissions->mapper, table);
    bool selected = false;
    for (unsigned i = 0; i < aims->len; i++) {
        const Aim *aim = &g_array_index(aims, Aim, i);
        if (aim->rule->output != omissions->output)
            continue;
        g_autoptr(Table) renamed = aim->schema != table->schema || aim->name != table->name
                                       ? table_new(aim->schema, aim->name, 0)
                                       : NULL;
        onsets_add(omissions->onsets, renamed ?: table, since);
        selected = true;
    }
    return selected;
}

Omissions *omissions_open(const Feed *feed, const Mapper *mapper, Csn held, GError **error)
{
    const GroupRun *run = feed->pump->run;
    const char *trail = group_find_trail(run, feed->output, NULL)->path;
    g_autofree char *name = g_strdup_printf("dirchk/%s/%016" G_GINT64_MODIFIER "x.omitted",
                                            run->record->name, value_hash(value_of_text(trail), 0));
    g_autoptr(Omissions) omissions = g_new(Omissions, 1);
    *omissions = (Omissions){mapper,
                             feed->number,
                             home_file(run->home, name),
                             .keys = g_hash_table_new(NULL, NULL),
                             .definitions = g_hash_table_new(NULL, NULL),
                             .joining = g_ptr_array_new(),
                             .held = held,
                             .onsets = onsets_new()};
    g_autofree char *text = NULL;
    if (g_file_test(omissions->path, G_FILE_TEST_EXISTS) &&
        !g_file_get_contents(omissions->path, &text, NULL, NULL)) {
        error_set(error, ERROR_FAILED, "cannot read %s", omissions->path);
        return NULL;
    }
    g_auto(GStrv) keys = g_strsplit(text ?: "", "\n", -1);
    for (char **key = keys; *key; key++) {
        g_autoptr(Table) table = onset_table(*key);
        if (!table)
            continue;
        g_hash_table_add(omissions->keys, (char *)intern(*key));
        if (announce(omissions, table, held))
            g_ptr_array_add(omissions->joining, (char *)intern(*key));
    }
    return g_steal_pointer(&omissions);
}

void omissions_free(Omissions *omissions)
{
    g_free(omissions->path);
    g_hash_table_unref(omissions->keys);
    g_hash_table_unref(omissions->definitions);
    g_ptr_array_unref(omissions->joining);
    onsets_free(omissions->onsets);
    g_free(omissions);
}

static bool save(const Omissions *omissions, GError **error)
{
    g_autofree char **keys = (char **)g_hash_table_get_keys_as_array(omissions->keys, NULL);
    g_autofree char *text = g_strjoinv("\n", keys), *folder = g_path_get_dirname(omissions->path);
    return file_make_folder(folder, error) && file_replace(omissions->path, text, error);
}

static bool remember(Omissions *omissions, const Table *table, GError **error)
{
    g_autofree char *key = onset_key(table);
    return !g_hash_table_add(omissions->keys, (char *)intern(key)) || save(omissions, error);
}

bool omissions_note(Omissions *omissions, const Table *table, GError **error)
{
    return !g_hash_table_add(omissions->definitions, (Table *)table) ||
           remember(omissions, table, error);
}

bool omissions_hear(Omissions *omissions, Value tokens, GError **error)
{
    for (Csn since;;) {
        g_autoptr(Table) table = onset_next(&tokens, &since);
        if (!table)
            return true;
        if (!announce(omissions, table, since) && !remember(omissions, table, error))
            return false;
    }
}

Value omissions_tell(Omissions *omissions, Csn boundary)
{
    return onsets_take(omissions->onsets, boundary);
}

bool omissions_confirm(Omissions *omissions, Csn durable, GError **error)
{
    if (!omissions->joining->len || durable <= omissions->held)
        return true;
    for (unsigned i = 0; i < omissions->joining->len; i++)
        g_hash_table_remove(omissions->keys, omissions->joining->pdata[i]);
    g_ptr_array_set_size(omissions->joining, 0);
    return save(omissions, error);
}
