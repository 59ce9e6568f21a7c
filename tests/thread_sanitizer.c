/* GLib's locks are bare futexes, which ThreadSanitizer cannot see. The `thread` preset links each
 * of these in place of GLib's function, to tell it what they order. */
#include <glib.h>
#include <pthread.h>
#include <threads.h>

#define WRAP(type, name, parameters)                                                               \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker and the sanitizer choose these names. */
void __tsan_acquire(void *address);
void __tsan_release(void *address);

WRAP(void, g_mutex_lock, (GMutex * mutex))
{
    __real_g_mutex_lock(mutex);
    __tsan_acquire(mutex);
}

WRAP(void, g_mutex_unlock, (GMutex * mutex))
{
    __tsan_release(mutex);
    __real_g_mutex_unlock(mutex);
}

WRAP(void, g_cond_wait, (GCond * cond, GMutex *mutex))
{
    __tsan_release(mutex);
    __real_g_cond_wait(cond, mutex);
    __tsan_acquire(mutex);
}

WRAP(gboolean, g_cond_wait_until, (GCond * cond, GMutex *mutex, gint64 end))
{
    __tsan_release(mutex);
    gboolean signalled = __real_g_cond_wait_until(cond, mutex, end);
    __tsan_acquire(mutex);
    return signalled;
}

WRAP(gboolean, g_once_init_enter, (volatile void *place))
{
    gboolean first = __real_g_once_init_enter(place);
    __tsan_acquire((void *)place);
    return first;
}

WRAP(void, g_once_init_leave, (volatile void *place, gsize result))
{
    __tsan_release((void *)place);
    __real_g_once_init_leave(place, result);
}

typedef struct {
    GOnce *once;
    GThreadFunc function;
    gpointer argument;
} OnceCall;

static gpointer call_and_release(gpointer data)
{
    OnceCall *call = data;
    gpointer result = call->function(call->argument);
    __tsan_release(call->once);
    return result;
}

WRAP(gpointer, g_once_impl, (GOnce * once, GThreadFunc function, gpointer argument))
{
    gpointer result =
        __real_g_once_impl(once, call_and_release, &(OnceCall){once, function, argument});
    __tsan_acquire(once);
    return result;
}

static _Thread_local GDestroyNotify clear_box;

static void acquire_and_clear(gpointer box)
{
    __tsan_acquire(box);
    if (clear_box)
        clear_box(box);
}

WRAP(void, g_atomic_rc_box_release_full, (gpointer box, GDestroyNotify clear))
{
    __tsan_release(box);
    clear_box = clear;
    __real_g_atomic_rc_box_release_full(box, acquire_and_clear);
}

/* librdkafka starts C11 threads, which the sanitizer does not notice, and then crashes in. */
typedef struct {
    thrd_start_t function;
    void *argument;
} Start;

static void *run_c11_thread(void *data)
{
    g_autofree Start *start = data;
    return GINT_TO_POINTER(start->function(start->argument));
}

int thrd_create(thrd_t *thread, thrd_start_t function, void *argument)
{
    Start *start = g_memdup2(&(Start){function, argument}, sizeof *start);
    return pthread_create(thread, NULL, run_c11_thread, start) ? thrd_error : thrd_success;
}

int thrd_join(thrd_t thread, int *result)
{
    void *returned;
    if (pthread_join(thread, &returned))
        return thrd_error;
    if (result)
        *result = GPOINTER_TO_INT(returned);
    return thrd_success;
}

/* The libraries are not instrumented, so only what lockstep's own code does is judged. */
const char *__tsan_default_options(void);
const char *__tsan_default_options(void)
{
    return "ignore_noninstrumented_modules=1";
}
/* NOLINTEND(bugprone-reserved-identifier) */
