/* Changes one column of a table that lockstep has made. */
#include "drivers/postgres/parts.h"

void pg_alter_column(GString *sql, const Route *route, const Column *old, const Column *new)
{
    const char *name = pg_quote_name(old->name);
    g_autofree char *alter =
        g_strdup_printf("ALTER TABLE %s ALTER %s", pg_quote_target(route), name);
    bool constant = new->target_type &&new->default_kind == DEFAULT_CONSTANT;
    if (constant || old->default_kind != new->default_kind)
        g_string_append_printf(sql, "%s DROP DEFAULT;\n", alter);
    if (new->target_type)
        g_string_append_printf(sql, "%s TYPE %s USING %s::text::%s;\n", alter, new->target_type,
                               name, new->target_type);
    if (constant) {
        g_autofree char *literal = pg_quote_literal(new->default_text);
        g_string_append_printf(sql, "%s SET DEFAULT %s;\n", alter, literal);
    }
    if (old->not_null && !new->not_null)
        g_string_append_printf(sql, "%s DROP NOT NULL;\n", alter);
}
