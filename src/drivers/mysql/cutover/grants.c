/* The rights that accounts have in a database, read in the terms of every engine, and given. The
 * server shows other accounts only to one that may read the database `mysql`. */
#include "drivers/mysql/cutover/cutover.h"

/* Grantee, table, privilege and column. Administrators' rights are the server's own affair. */
static const char RIGHTS[] =
    "SELECT grantee, NULL, privilege_type, NULL FROM information_schema.schema_privileges"
    " WHERE DATABASE() LIKE table_schema"
    " UNION ALL SELECT grantee, table_name, privilege_type, NULL"
    " FROM information_schema.table_privileges WHERE table_schema = DATABASE()"
    " UNION ALL SELECT grantee, table_name, privilege_type, column_name"
    " FROM information_schema.column_privileges WHERE table_schema = DATABASE()"
    " UNION ALL SELECT grantee, NULL, privilege_type, NULL FROM information_schema.user_privileges"
    " WHERE privilege_type IN ('SELECT', 'INSERT', 'UPDATE', 'DELETE', 'EXECUTE')"
    " /*!80016 AND NOT @@partial_revokes */ AND grantee NOT LIKE '_mysql.%' AND grantee NOT IN"
    " (SELECT grantee FROM information_schema.user_privileges WHERE privilege_type = 'SUPER')";

/* NULL without an error if the account may not read it. */
static MYSQL_RES *select_if_allowed(MyConnection *my, const char *sql, GError **error)
{
    g_autoptr(GError) cause = NULL;
    MYSQL_RES *result = my_select(my, &cause, "%s", sql);
    if (cause && !error_is(cause, ERROR_FAILED))
        error_pass(error, &cause);
    return result;
}

static const Route *find_route(const GPtrArray *routes, const char *name)
{
    for (unsigned i = 0; i < routes->len; i++)
        if (((const Route *)routes->pdata[i])->whole->name == name)
            return routes->pdata[i];
    return NULL;
}

/* A grant on a view or a sequence goes with that, if it is carried. */
static const char *find_object(const Script *script, const char *name)
{
    for (unsigned i = 0; i < script->steps->len; i++) {
        const Step *step = script->steps->pdata[i];
        if (!step->route && g_strcmp0(strchr(step->label, ' '), spell(" %s", name)) == 0)
            return my_quote_name(name);
    }
    return NULL;
}

static void add_right(const Handover *handover, MYSQL_ROW row, GArray *grants)
{
    const char *at = g_strrstr(row[0], "'@'") ?: strchr(row[0], '\0') - 1;
    Grant grant = {
        .account = spell("%.*s", (int)(at - row[0] - 1), row[0] + 1),
        .host = at[1] ? spell("%.*s", (int)strlen(at + 3) - 1, at + 3) : intern(""),
        .privilege = intern(row[2]),
        .route = row[1] ? find_route(handover->routes, intern(row[1])) : NULL,
        .column = intern(row[3]),
    };
    if (row[1] && !grant.route && !(grant.object = find_object(handover->script, row[1])))
        return;
    if (!grant.route || !row[3] || table_find_column(grant.route->selected, row[3]) >= 0)
        g_array_append_val(grants, grant);
}

static bool is_held_by(const Grant *grant, const char *account, const char *host)
{
    return g_str_equal(grant->account, account) && g_str_equal(grant->host, host);
}

/* `edges` has rows of a role's name and host, and a member's. A role's rights go to its members,
 * and theirs; the server allows no cycle. */
static void replace_roles(GArray *grants, MYSQL_RES *edges)
{
    g_autoptr(GArray) pending = g_array_copy(grants);
    g_array_set_size(grants, 0);
    for (unsigned i = 0; i < pending->len; i++) {
        Grant grant = g_array_index(pending, Grant, i);
        bool role = !*grant.host;
        mysql_data_seek(edges, 0);
        for (MYSQL_ROW row; (row = mysql_fetch_row(edges));) {
            if (!is_held_by(&grant, row[0], row[1]))
                continue;
            Grant inherited = grant;
            inherited.account = intern(row[2]);
            inherited.host = intern(row[3]);
            g_array_append_val(pending, inherited);
            role = true;
        }
        if (!role)
            g_array_append_val(grants, grant);
    }
}

static gint compare_grants(gconstpointer left, gconstpointer right)
{
    const Grant *a = left, *b = right;
    return strcmp(a->account, b->account)
               ?: strcmp(a->host, b->host)
               ?: g_strcmp0(a->route ? a->route->target_name : a->object,
                            b->route ? b->route->target_name : b->object);
}

bool my_read_grants(Connection *source, Handover *handover, GArray *grants, GError **error)
{
    MyConnection *my = my_of(source);
    g_autoptr(MYSQL_RES) rights = my_select(my, error, "%s", RIGHTS);
    if (!rights)
        return false;
    for (MYSQL_ROW row; (row = mysql_fetch_row(rights));)
        add_right(handover, row, grants);
    g_autoptr(GError) cause = NULL;
    /* MariaDB lists a role's creator as a member, who is an administrator. */
    g_autoptr(MYSQL_RES) edges = select_if_allowed(
        my,
        my->mariadb
            ? "SELECT role, '', user, host FROM mysql.roles_mapping WHERE admin_option = 'N'"
            : "SELECT from_user, from_host, to_user, to_host FROM mysql.role_edges",
        &cause);
    g_autoptr(MYSQL_RES) routines =
        edges ? select_if_allowed(my,
                                  "SELECT user, host, routine_type, routine_name"
                                  " FROM mysql.procs_priv WHERE CAST(db AS BINARY) = DATABASE()"
                                  " AND FIND_IN_SET('Execute', proc_priv)",
                                  &cause)
              : NULL;
    for (MYSQL_ROW row; routines && (row = mysql_fetch_row(routines));) {
        Grant grant = {intern(row[0]), intern(row[1]), "EXECUTE",
                       .object = spell("%s %s", row[2], my_quote_name(row[3]))};
        if (find_object(handover->script, row[3]))
            g_array_append_val(grants, grant);
    }
    if (edges)
        replace_roles(grants, edges);
    else
        strings_add(handover->not_carried,
                    "the rights of the source's other accounts, which lockstep's sees only after "
                    "GRANT SELECT ON mysql.*");
    g_array_sort(grants, compare_grants);
    return !cause || error_pass(error, &cause);
}

typedef struct {
    MyConnection *my;
    Handover *handover;

    const char *database; /* as GRANT names it */
    MYSQL_RES *accounts;  /* NULL if they cannot be seen */
} Granter;

/* One statement for each run of grants on the same thing. */
static const char *statements_for(const Granter *granter, const Grant *grants, unsigned count,
                                  const char *account)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    for (const Grant *grant = grants, *end = grants + count; grant < end; grant++) {
        bool first =
            grant == grants || grant->route != grant[-1].route || grant->object != grant[-1].object;
        bool last =
            grant + 1 == end || grant->route != grant[1].route || grant->object != grant[1].object;
        g_string_append(sql, !first ? ", " : sql->len ? "\nGRANT " : "GRANT ");
        g_string_append(sql, g_str_equal(grant->privilege, "OWNER")
                                 ? "ALTER, DROP, INDEX, REFERENCES, TRIGGER"
                                 : grant->privilege);
        if (grant->column)
            g_string_append_printf(sql, " (%s)", my_quote_name(grant->column));
        if (last)
            g_string_append_printf(sql, " ON %s TO %s;",
                                   grant->route ? spell("%s.%s", my_quote_name(granter->my->database),
                                                        my_quote_name(grant->route->target_name))
                                                : grant->object ?: granter->database,
                                   account);
    }
    return intern(sql->str);
}

/* In lockstep's sql_mode, MariaDB would create a missing account, with no password. */
static void grant_to(const Granter *granter, const Grant *grants, unsigned count, const char *host,
                     bool may_exist)
{
    const char *name = spell("%s@%s", grants->account, host);
    const char *account = spell("%s@%s", my_quote_name(grants->account), my_quote_name(host));
    const char *sql = statements_for(granter, grants, count, account);
    const char *manual =
        spell("CREATE USER IF NOT EXISTS %s IDENTIFIED BY '...';\n%s", account, sql);
    if (!may_exist)
        strings_add(granter->handover->statements, "%s", manual);
    else if (!g_str_equal(name, granter->my->account))
        handover_add_grant(
            granter->handover, name,
            spell("%s%s\n" MY_SCHEMA_SETTINGS,
                  granter->my->mariadb ? "SET sql_mode = NO_AUTO_CREATE_USER;\n" : "", sql))
            ->manual = granter->accounts ? sql : manual;
}

/* An account with a host is the same only with that host. A role is each account of its name. */
static void grant_to_namesakes(const Granter *granter, const Grant *grants, unsigned count)
{
    const char *prefix = spell("%s@", grants->account);
    const char *usual = grants->host
                            ?: g_str_has_prefix(granter->my->account, prefix)
                               ? granter->my->account + strlen(prefix)
                               : "%";
    bool found = false;
    if (granter->accounts)
        mysql_data_seek(granter->accounts, 0);
    for (MYSQL_ROW row; granter->accounts && (row = mysql_fetch_row(granter->accounts));) {
        if (g_str_equal(row[0], grants->account) && g_str_equal(row[1], grants->host ?: row[1])) {
            grant_to(granter, grants, count, row[1], true);
            found = true;
        }
    }
    if (!found)
        grant_to(granter, grants, count, usual, !granter->accounts);
}

bool my_grant(Connection *target, Handover *handover, const GArray *grants, GError **error)
{
    MyConnection *my = my_of(target);
    g_autoptr(MYSQL_RES) session = my_select(my, error, "SELECT 0 /*!80016 + @@partial_revokes */");
    if (!session)
        return false;
    MYSQL_ROW row = mysql_fetch_row(session);
    g_autoptr(GString) pattern = g_string_new(my->database);
    for (const char *const *mark = (const char *const[]){"\\", "_", "%", NULL};
         !my_number(row[0]) && *mark; mark++)
        g_string_replace(pattern, *mark, spell("\\%s", *mark), 0);
    g_autoptr(GError) cause = NULL;
    g_autoptr(MYSQL_RES) accounts =
        select_if_allowed(my, "SELECT user, host FROM mysql.user WHERE host <> ''", &cause);
    Granter granter = {my, handover, spell("%s.*", my_quote_name(pattern->str)), accounts};
    const Grant *all = (const Grant *)grants->data;
    for (unsigned first = 0, end = 0; first < grants->len; first = end) {
        while (end < grants->len && all[end].account == all[first].account &&
               all[end].host == all[first].host)
            end++;
        grant_to_namesakes(&granter, all + first, end - first);
    }
    return !cause || error_pass(error, &cause);
}
