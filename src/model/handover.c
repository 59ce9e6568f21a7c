#include "model/handover.h"

static void chore_clear(gpointer chore)
{
    g_ptr_array_unref(((Chore *)chore)->extras);
}

Handover *handover_new(void)
{
    Handover *handover = g_new0(Handover, 1);
    for (When when = 0; when < WHEN_COUNT; when++) {
        handover->chores[when] = g_array_new(FALSE, FALSE, sizeof(Chore));
        g_array_set_clear_func(handover->chores[when], chore_clear);
    }
    handover->not_carried = strings_new();
    handover->statements = strings_new();
    return handover;
}

void handover_free(Handover *handover)
{
    for (When when = 0; when < WHEN_COUNT; when++)
        g_array_unref(handover->chores[when]);
    g_ptr_array_unref(handover->not_carried);
    g_ptr_array_unref(handover->statements);
    g_free(handover);
}

Chore *handover_add(Handover *handover, When when, const char *label, const char *sql)
{
    GArray *chores = handover->chores[when];
    Chore chore = {.label = intern(label), .sql = intern(sql), .extras = strings_new()};
    g_array_append_val(chores, chore);
    return &g_array_index(chores, Chore, chores->len - 1);
}

Chore *handover_add_step(Handover *handover, When when, const Step *step, const char *verb)
{
    Chore *chore = handover_add(handover, when, step->label, step->sql);
    chore->phase = step->phase;
    chore->table = step->route ? step->route->target_name : NULL;
    chore->action = verb ? spell("%s %s", verb, step->label) : NULL;
    return chore;
}

Chore *handover_add_grant(Handover *handover, const char *account, const char *sql)
{
    Chore *chore = handover_add(handover, WHEN_SETTLE, spell("the rights of %s", account), sql);
    chore->action = spell("give %s the rights that it has on the source", account);
    return chore;
}

void handover_add_surplus(Handover *handover, const char *label, const char *sql)
{
    Chore *chore = handover_add(handover, WHEN_SWITCH, label, sql);
    chore->action = spell("drop %s, as the source has", label);
    chore->surplus = true;
}

void handover_copy(Handover *to, When into, const Handover *from, When when)
{
    for (unsigned i = 0; i < from->chores[when]->len; i++) {
        Chore chore = g_array_index(from->chores[when], Chore, i);
        g_ptr_array_ref(chore.extras);
        g_array_append_val(to->chores[into], chore);
    }
}

bool handover_covers(const Handover *handover, const Step *step)
{
    return !step->route || step->route->create || (handover->returns && handover->same_engine);
}
