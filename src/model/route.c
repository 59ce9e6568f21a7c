#include "model/route.h"

Route *route_new(const Table *whole)
{
    Route *route = g_new0(Route, 1);
    route->whole = table_ref(whole);
    route->revisions = revisions_new();
    route->voided = revisions_new();
    return route;
}

void route_free(Route *route)
{
    table_unref(route->whole);
    table_unref(route->selected);
    table_unref(route->source);
    table_unref(route->target);
    table_unref(route->existing);
    g_ptr_array_unref(route->revisions);
    g_ptr_array_unref(route->voided);
    g_free(route);
}

GPtrArray *routes_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)route_free);
}

Route *route_in_place(const Table *whole)
{
    Route *route = route_new(whole);
    route->selected = table_ref(whole);
    route->target_schema = whole->schema;
    route->target_name = whole->name;
    return route;
}

bool route_renames(const Route *route)
{
    return route->target_schema != route->whole->schema || route->target_name != route->whole->name;
}
