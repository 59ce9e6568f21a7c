#include "model/handover.h"

#include "model/convert.h"

static void task_clear(gpointer task)
{
    g_ptr_array_unref(((Task *)task)->extras);
}

Handover *handover_new(void)
{
    Handover *handover = g_new0(Handover, 1);
    for (Stage stage = 0; stage < STAGE_COUNT; stage++) {
        handover->tasks[stage] = g_array_new(FALSE, FALSE, sizeof(Task));
        g_array_set_clear_func(handover->tasks[stage], task_clear);
    }
    handover->not_carried = strings_new();
    handover->statements = strings_new();
    return handover;
}

void handover_free(Handover *handover)
{
    for (Stage stage = 0; stage < STAGE_COUNT; stage++)
        g_array_unref(handover->tasks[stage]);
    g_ptr_array_unref(handover->not_carried);
    g_ptr_array_unref(handover->statements);
    g_free(handover);
}

Task *handover_add(Handover *handover, Stage stage, const char *label, const char *sql)
{
    GArray *tasks = handover->tasks[stage];
    Task task = {.label = intern(label), .sql = intern(sql), .extras = strings_new()};
    g_array_append_val(tasks, task);
    return &g_array_index(tasks, Task, tasks->len - 1);
}

Task *handover_add_step(Handover *handover, Stage stage, const Step *step, const char *verb)
{
    Task *task = handover_add(handover, stage, step->label, step->sql);
    task->table = step->route ? step->route->target_name : NULL;
    task->action = verb ? spell("%s %s", verb, step->label) : NULL;
    return task;
}

bool handover_covers(const Handover *handover, const Step *step)
{
    return !step->route || step->route->create || (handover->returns && handover->same_engine);
}
