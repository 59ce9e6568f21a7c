#include "model/script.h"

static void step_free(gpointer data)
{
    Step *step = data;
    g_free(step->label);
    g_free(step->sql);
    g_ptr_array_unref(step->extras);
    g_free(step);
}

Script *script_new(void)
{
    Script *script = g_new(Script, 1);
    *script = (Script){g_ptr_array_new_with_free_func(step_free),
                       g_ptr_array_new_with_free_func(g_free), strings_new()};
    return script;
}

void script_free(Script *script)
{
    g_ptr_array_unref(script->steps);
    g_ptr_array_unref(script->pieces);
    g_ptr_array_unref(script->not_carried);
    g_free(script);
}

Step *script_add(Script *script, Phase phase, const Route *route, const char *label,
                 const char *sql)
{
    Step *step = g_new(Step, 1);
    *step = (Step){phase, route, g_strdup(label), g_strdup(sql), .extras = strings_new()};
    g_ptr_array_add(script->steps, step);
    return step;
}

Piece *script_add_piece(Script *script, PieceKind kind, const Route *route, const char *name,
                        const char *clause)
{
    Piece *piece = g_new(Piece, 1);
    *piece = (Piece){.kind = kind, .route = route, .name = intern(name), .clause = intern(clause)};
    g_ptr_array_add(script->pieces, piece);
    return piece;
}

static gint compare_phases(gconstpointer a, gconstpointer b)
{
    return (int)(*(Step *const *)a)->phase - (int)(*(Step *const *)b)->phase;
}

void script_sort(Script *script)
{
    g_ptr_array_sort(script->steps, compare_phases);
}
