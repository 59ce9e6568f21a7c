/* They come from SHOW GRANTS: information_schema leaves out what roles give. */
#include "drivers/mysql/session/rights.h"

#define ALL_HERE "ALL PRIVILEGES"
#define ALL_EVERYWHERE "ALL PRIVILEGES ON *.*"
#define QUOTED "`(?:[^`]|``)+`"

static const char *const server_rights[] = {"RELOAD",
                                            "SUPER",
                                            "SYSTEM_USER",
                                            "PROCESS",
                                            "SET USER",
                                            "SET_USER_ID",
                                            "SET_ANY_DEFINER",
                                            "SHOW_ROUTINE",
                                            "ALLOW_NONEXISTENT_DEFINER",
                                            "XA_RECOVER_ADMIN",
                                            "REPLICATION SLAVE",
                                            "REPLICATION CLIENT",
                                            "BINLOG MONITOR",
                                            NULL};

/* A grant names its databases as LIKE would. */
static bool pattern_matches(const char *pattern, const char *name)
{
    for (; *pattern; pattern++) {
        if (*pattern == '%')
            return pattern_matches(pattern + 1, name) ||
                   (*name && pattern_matches(pattern, name + 1));
        if (*name && *pattern == '_') {
            name = g_utf8_next_char(name);
            continue;
        }
        pattern += (*pattern == '\\' || *pattern == '`') && pattern[1];
        if (*pattern != *name++)
            return false;
    }
    return !*name;
}

GHashTable *my_rights_read(MyConnection *my, GError **error)
{
    g_autoptr(MYSQL_RES) result = my_select(my, error, "SHOW GRANTS");
    if (!result)
        return NULL;
    GHashTable *rights = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GRegex) grant =
        g_regex_new("^GRANT ((?:[A-Z_, ]|\\((?:" QUOTED
                    "|[^`)])*\\))+) ON (?:\\*|`((?:[^`]|``)+)`)\\.(\\*|" QUOTED ") TO ",
                    G_REGEX_RAW, 0, NULL);
    g_autoptr(GRegex) on_columns =
        g_regex_new("[A-Z_ ]+\\((?:" QUOTED "|[^`)])*\\)", G_REGEX_RAW, 0, NULL);
    for (MYSQL_ROW row; (row = mysql_fetch_row(result));) {
        g_autoptr(GMatchInfo) match = NULL;
        if (!g_regex_match(grant, row[0], 0, &match))
            continue;
        g_autofree char *all = g_match_info_fetch(match, 1), *place = g_match_info_fetch(match, 2);
        g_autofree char *table = g_match_info_fetch(match, 3);
        g_autofree char *list = g_regex_replace_literal(on_columns, all, -1, 0, "", 0, NULL);
        bool everywhere = !*place, whole = *table == '*';
        g_autofree char *quoted = g_strconcat("`", place, "`", NULL);
        if (whole ? !everywhere && !pattern_matches(place, my->database)
                  : strcmp(quoted, my_quote_name(my->database)) != 0)
            continue;
        g_auto(GStrv) names = g_strsplit(list, ",", -1);
        for (char **name = names; *name; name++) {
            g_hash_table_add(rights,
                             g_strconcat(g_strstrip(*name), whole ? NULL : " ON ", table, NULL));
            if (everywhere)
                g_hash_table_add(rights, g_strconcat(*name, " ON *.*", NULL));
        }
    }
    return rights;
}

bool my_rights_have(GHashTable *rights, const char *right)
{
    bool of_server = g_strv_contains(server_rights, right) || g_str_has_suffix(right, "*.*");
    return g_hash_table_contains(rights, right) ||
           g_hash_table_contains(rights, of_server ? ALL_EVERYWHERE : ALL_HERE);
}

bool my_rights_have_on(GHashTable *rights, const char *right, const char *table)
{
    g_autofree char *own = g_strconcat(right, " ON ", my_quote_name(table), NULL);
    g_autofree char *all = g_strconcat(ALL_HERE " ON ", my_quote_name(table), NULL);
    return my_rights_have(rights, right) || g_hash_table_contains(rights, own) ||
           g_hash_table_contains(rights, all);
}

const char *my_quote_account(const MyConnection *my)
{
    const char *at = strrchr(my->account, '@') ?: strchr(my->account, '\0');
    return spell("%s@%s", my_quote_name(spell("%.*s", (int)(at - my->account), my->account)),
                 my_quote_name(*at ? at + 1 : "%"));
}

const char *my_rights_grant(const MyConnection *my, const char *rights, bool everywhere)
{
    return spell("GRANT %s ON %s.* TO %s", rights, everywhere ? "*" : my_quote_name(my->database),
                 my_quote_account(my));
}
