#include "base/log.h"
#include "engine/replicat/delivery_parts.h"
#include "engine/replicat/reshape.h"

static const ErrorRule skipping = {.action = ACTION_TRANSDISCARD};

/* Cascades are tied as their tables are met, so the job's routes so far must not count. Nor need
 * this build have a driver for the source. */
static void begin_ties(Delivery *delivery)
{
    delivery->cascades = cascades_new(&(Job){.routes = &(GPtrArray){0}});
    delivery->ties = ties_new(delivery->outlets, delivery->cascades);
}

Delivery *delivery_new(Job *job, Outlets *outlets, Discards *discards)
{
    Delivery *delivery = job->delivery = g_new(Delivery, 1);
    *delivery = (Delivery){job, outlets, discards, .warned = g_hash_table_new(NULL, NULL)};
    begin_ties(delivery);
    return delivery;
}

static void ruling_clear(Ruling *ruling)
{
    g_free(ruling->message);
    *ruling = (Ruling){0};
}

void delivery_free(Delivery *delivery)
{
    delivery->job->delivery = NULL;
    ruling_clear(&delivery->proposed_in_reading);
    ruling_clear(&delivery->proposed_in_sending);
    ruling_clear(&delivery->ruling);
    g_hash_table_unref(delivery->warned);
    cascades_free(delivery->cascades);
    ties_free(delivery->ties);
    g_free(delivery);
}

void delivery_begin_after(Delivery *delivery, Csn csn)
{
    delivery->after = csn;
}

void delivery_skip_next(Delivery *delivery)
{
    delivery->skips = true;
}

bool delivery_reshape(Delivery *delivery, Csn csn, const GArray *records, GError **error)
{
    Job *job = delivery->job;
    delivery->last_definition = NULL;
    ties_free(delivery->ties);
    cascades_free(delivery->cascades);
    begin_ties(delivery);
    return reshape_targets(job, delivery->outlets, csn, records, &delivery->skips, error);
}

void delivery_confine(Delivery *delivery, GHashTable *marks)
{
    delivery->confined = marks;
}

bool delivery_restart(Delivery *delivery, BatchBounds bounds, GError **error)
{
    ruling_clear(&delivery->proposed_in_reading);
    ruling_clear(&delivery->proposed_in_sending);
    delivery->counted = bounds.counted;
    return discards_rewind(delivery->discards, bounds.applied, error);
}

bool delivery_expects_collisions(const Delivery *delivery, const Outlet *outlet, Csn csn)
{
    return outlet->handles_collisions || csn <= outlet->cut.high || delivery->confined;
}

const ErrorRule *fault_find_rule(const Outlet *outlet, const Fault *fault)
{
    const ErrorRule *rules = outlet->mapping->rule->conduct.error_rules, *rule = NULL;
    const char *codes[] = {fault->code, fault->alias, fault->general ? NULL : "DEFAULT"};
    for (size_t i = 0; !rule && i < G_N_ELEMENTS(codes); i++)
        rule = codes[i] ? error_rules_find(rules, intern(codes[i])) : NULL;
    if (rule && rule->action == ACTION_EXCEPTION && !outlet->exception)
        return error_rules_find(rules, intern("DEFAULT2")) ?: rule;
    return rule;
}

void ruling_propose(Ruling *ruling, const GError *cause, Csn csn, const ErrorRule *rule,
                    const Fault *fault)
{
    ruling_clear(ruling);
    *ruling =
        (Ruling){cause, csn, rule, g_strdup(fault->message), intern(fault->alias ?: fault->code)};
}

bool delivery_reconsiders(Delivery *delivery, const GError *refusal, GError **error)
{
    Ruling *proposed = delivery->proposed_in_sending.cause == refusal
                           ? &delivery->proposed_in_sending
                           : &delivery->proposed_in_reading;
    Ruling *ruling = &delivery->ruling;
    bool again = proposed->csn == ruling->csn;
    if (proposed->cause != refusal || (again && ruling->rule->action != ACTION_TRANSABORT))
        return false;
    const ErrorRule *rule = proposed->rule;
    delivery->retries = again ? delivery->retries + 1 : 0;
    if (rule->action == ACTION_TRANSABORT && delivery->retries >= rule->retries)
        return false;
    log_warning("%.*s; %s", (int)strcspn(refusal->message, "\n"), refusal->message,
                rule->action == ACTION_TRANSABORT     ? "trying the transaction again"
                : rule->action == ACTION_TRANSDISCARD ? "discarding the transaction"
                                                      : "the transaction goes to exception tables");
    ruling_clear(ruling);
    *ruling = *proposed;
    proposed->message = NULL;
    return rule->action != ACTION_TRANSABORT ||
           stop_sleep(delivery->job->stop, (int)(rule->delay / 1000) ?: RETRY_MS, error);
}

static void count(Batch *batch, const Outlet *outlet, ChangeKind kind, Fate fate, unsigned coerced)
{
    batch_count(batch, (Tally){outlet->index, kind, fate, 1, coerced});
}

static void note_discard(Batch *batch, const char *target, const Original *original,
                         const char *reason)
{
    const Change *change = &original->change;
    g_autofree char *what =
        g_strdup_printf("discarded the %s on %s%s%s", change_kind_name(change->kind),
                        change->table->label, target ? ", for " : "", target ?: "");
    discards_describe(batch->notes, &original->facts, what, reason, change);
}

/* Makes the verdict MAPPED_FAILED if the target cannot hold a value. */
static unsigned adapt(Batch *batch, const Outlet *outlet, const Facts *facts, Change *change,
                      Mapped *mapped)
{
    batch->ordered |= adapter_change(outlet->adapter, change, &batch->arena, batch->bad);
    if (G_LIKELY(!batch->bad->len))
        return 0;
    g_autoptr(GError) misfit = NULL;
    if (!adapter_passes(outlet->adapter, batch->bad, true, &misfit)) {
        const char *hint = g_strrstr(misfit->message, "\nhint: ");
        g_autofree char *reason = g_strdup_printf(
            "%.*s\nhint: change the column on the target, or give ONBADVALUE a rule for it",
            (int)(hint - misfit->message), misfit->message);
        mapped->verdict = MAPPED_FAILED;
        mapped->reason = arena_copy(&batch->arena, reason, strlen(reason) + 1);
        return 0;
    }
    g_autoptr(GString) text = g_string_new(NULL);
    for (unsigned i = 0; i < batch->bad->len; i++) {
        adapter_describe(outlet->adapter, &g_array_index(batch->bad, BadValue, i),
                         g_string_truncate(text, 0));
        discards_describe(batch->notes, facts, "coerced a value", text->str, NULL);
    }
    return batch->bad->len;
}

/* Turns mapped changes into the target's. Returns how many values were coerced. */
static unsigned finish(Batch *batch, Outlet *outlet, const Facts *facts, Mapped *mapped)
{
    unsigned coerced = 0;
    for (unsigned i = 0; mapped->verdict == MAPPED_CHANGES && i < mapped->count; i++) {
        Change *change = &mapped->changes[i];
        coerced += outlet->adapter ? adapt(batch, outlet, facts, change, mapped) : 0;
        change->table = change->kind == CHANGE_INSERT && !outlet->mapping->identity
                            ? outlet_narrow(outlet, &change->after, &batch->arena)
                            : outlet->route->target;
    }
    return coerced;
}

static bool map_exception(Batch *batch, const Outlet *outlet, const Original *original,
                          const Fault *fault, Mapped *mapped, GError **error)
{
    if (!outlet->exception) {
        error_set(error, ERROR_FAILED, "%s", fault->message);
        return error_hint(error,
                          "REPERROR says that it is an exception, but no MAPEXCEPTION or "
                          "EXCEPTIONSONLY takes those of %s",
                          outlet->route->whole->label);
    }
    char *message = arena_copy(&batch->arena, fault->message, strlen(fault->message) + 1);
    message[strcspn(message, "\n")] = '\0';
    MapFailure failure = {intern(fault->alias ?: fault->code ?: "0"), message, fault->in_mapping};
    Facts facts = original->facts;
    facts.failure = &failure;
    mapping_apply(outlet->exception->mapping, &original->change, &facts, &batch->arena, mapped);
    finish(batch, outlet->exception, &facts, mapped);
    if (mapped->verdict != MAPPED_CHANGES)
        mapped->count = 0;
    if (mapped->verdict <= MAPPED_IGNORED)
        return true;
    error_set(error, ERROR_FAILED, "%s", mapped->reason);
    return error_context(error, "%s; and the exception table %s cannot take it", message,
                         outlet->exception->route->target->label);
}

bool delivery_dispose(Batch *batch, Outlet *outlet, const Original *original, const Fault *fault,
                      ErrorAction action, bool counts, Mapped *excepted, GError **error)
{
    excepted->count = 0;
    if (action == ACTION_DISCARD)
        note_discard(batch, outlet->route->target->label, original, fault->message);
    if (action == ACTION_EXCEPTION &&
        !map_exception(batch, outlet, original, fault, excepted, error))
        return false;
    if (!counts)
        return true;
    count(batch, outlet, original->change.kind,
          action == ACTION_DISCARD  ? FATE_DISCARDED
          : action == ACTION_IGNORE ? FATE_IGNORED
                                    : FATE_EXCEPTED,
          0);
    for (unsigned i = 0; i < excepted->count; i++)
        count(batch, outlet->exception, excepted->changes[i].kind, FATE_APPLIED, 0);
    return true;
}

static void append_changes(Batch *batch, const Mapped *mapped, Provenance provenance)
{
    for (unsigned i = 0; i < mapped->count; i++) {
        g_array_append_val(batch->changes, mapped->changes[i]);
        g_array_append_val(batch->provenances, provenance);
    }
}

static bool dispose(Delivery *delivery, Batch *batch, Outlet *outlet, const Change *change,
                    const Fault *fault, ErrorAction action, GError **error)
{
    Mapped excepted;
    Csn csn = delivery->facts.csn;
    if (!delivery_dispose(batch, outlet, &(Original){*change, delivery->facts}, fault, action,
                          csn > delivery->counted, &excepted, error))
        return false;
    append_changes(batch, &excepted, (Provenance){outlet->exception, NULL, csn});
    return true;
}

/* Trying again would change nothing here. */
static bool handle_fault(Delivery *delivery, Batch *batch, Outlet *outlet, const Change *change,
                         const Mapped *mapped, GError **error)
{
    g_autofree char *code =
        mapped->verdict == MAPPED_RAISED ? g_strdup_printf("%d", mapped->code) : NULL;
    Fault fault = {mapped->reason, code, .in_mapping = true};
    if (mapped->verdict == MAPPED_UNTESTED) {
        if (g_hash_table_add(delivery->warned, outlet))
            log_warning("changes to %s are being discarded: %s", change->table->label,
                        mapped->reason);
        return dispose(delivery, batch, outlet, change, &fault, ACTION_DISCARD, error);
    }
    const ErrorRule *rule = fault_find_rule(outlet, &fault);
    ErrorAction action = rule ? rule->action : ACTION_ABEND;
    if (action == ACTION_DISCARD || action == ACTION_IGNORE || action == ACTION_EXCEPTION)
        return dispose(delivery, batch, outlet, change, &fault, action, error);
    error_set(error, ERROR_REJECTED, "%s", mapped->reason);
    if (action == ACTION_TRANSDISCARD || action == ACTION_TRANSEXCEPTION)
        ruling_propose(&delivery->proposed_in_reading, *error, delivery->facts.csn, rule, &fault);
    return false;
}

/* Call it for a change that would have an effect. True if its transaction is not to be applied. */
static bool is_ruled_out(Delivery *delivery)
{
    Csn csn = delivery->facts.csn;
    if (G_UNLIKELY(delivery->skips) && !delivery->confined) {
        delivery->skips = false;
        ruling_propose(&delivery->ruling, NULL, csn, &skipping,
                       &(Fault){.message = "START said SKIPTRANSACTION"});
        log_warning("discarding the transaction with CSN %" G_GUINT64_FORMAT
                    ", as SKIPTRANSACTION asks",
                    csn);
    }
    return delivery->ruling.csn == csn && delivery->ruling.rule->action != ACTION_TRANSABORT;
}

static bool takes(const Delivery *delivery, const Outlet *outlet)
{
    return (delivery->facts.csn > outlet->cut.low || outlet->cut.mixed) &&
           (!delivery->confined || g_hash_table_contains(delivery->confined, outlet->cut.mark));
}

static bool add_mapped(Delivery *delivery, Batch *batch, Outlet *outlet, const Change *change,
                       bool applies, GError **error)
{
    const Facts *facts = &delivery->facts;
    Mapped mapped;
    mapping_apply(outlet->mapping, change, facts, &batch->arena, &mapped);
    bool spares = mapped.verdict == MAPPED_IGNORED && change->kind == CHANGE_TRUNCATE;
    if (mapped.verdict == MAPPED_IGNORED && !spares)
        return true;
    outlet->last_csn = MAX(outlet->last_csn, facts->csn);
    if (!applies) {
        count(batch, outlet, change->kind,
              mapped.verdict == MAPPED_CHANGES ? FATE_APPLIED : FATE_DISCARDED, 0);
        return true;
    }
    if (spares)
        return dispose(delivery, batch, outlet, change,
                       &(Fault){.message = "the parameters keep the target's rows"}, ACTION_DISCARD,
                       error);
    if (is_ruled_out(delivery)) {
        const Ruling *ruling = &delivery->ruling;
        return dispose(
            delivery, batch, outlet, change,
            &(Fault){.message = ruling->message, .code = ruling->code},
            ruling->rule->action == ACTION_TRANSDISCARD ? ACTION_DISCARD : ACTION_EXCEPTION, error);
    }
    if (outlet->mapping->ranges && (change->cascade || change->kind == CHANGE_TRUNCATE)) {
        mapped.verdict = MAPPED_FAILED;
        mapped.reason = "it would reach the rows of other Replicats too\nhint: a table that is "
                        "truncated, or that a cascade reaches, cannot be split with @RANGE";
    }
    if (facts->csn <= outlet->cut.high && !outlet->route->existing->key_count) {
        mapped.verdict = MAPPED_FAILED;
        mapped.reason = "the table has no key and was loaded in parts, some from after this change"
                        "\nhint: load it again, whole or with one AS OF SCN for every part";
    }
    unsigned coerced = finish(batch, outlet, facts, &mapped);
    if (mapped.verdict != MAPPED_CHANGES)
        return handle_fault(delivery, batch, outlet, change, &mapped, error);

    const Conduct *conduct = &outlet->mapping->rule->conduct;
    Provenance provenance = {outlet, NULL, facts->csn};
    if (conduct->error_rules)
        provenance.original =
            arena_copy(&batch->arena, &(Original){*change, *facts}, sizeof(Original));
    batch->tolerant |= conduct->error_rules || conduct->inserts_missing_updates ||
                       delivery_expects_collisions(delivery, outlet, facts->csn);
    append_changes(batch, &mapped, provenance);
    if (facts->csn > delivery->counted)
        count(batch, outlet, change->kind, FATE_APPLIED, coerced);
    return true;
}

/* A deeper level is derived from the rows of the level above, as they were at that moment. */
static bool check_ties(Delivery *delivery, const Table *definition, GError **error)
{
    const GPtrArray *tied = ties_bind(delivery->ties, definition, error);
    for (unsigned i = 0; tied && i < tied->len; i++) {
        const Outlet *first = tied->pdata[0], *other = tied->pdata[i];
        if (takes(delivery, first) == takes(delivery, other))
            continue;
        error_set(error, ERROR_FAILED,
                  "a cascade ties %s to %s, and they were loaded as of different moments",
                  first->route->target->label, other->route->target->label);
        return error_hint(error, "load both again, together");
    }
    return tied != NULL;
}

static bool bind_change(Delivery *delivery, const Change *change, GError **error)
{
    if (change->table != delivery->last_definition) {
        delivery->last_outlets = outlets_bind(delivery->outlets, change->table, error);
        delivery->last_definition = delivery->last_outlets ? change->table : NULL;
    }
    return delivery->last_outlets &&
           (!change->cascade || check_ties(delivery, change->table, error));
}

/* A cascade may reach tables that were loaded earlier. */
static bool is_outdated(const Delivery *delivery, const Change *change)
{
    return change->table != delivery->last_definition && !change->cascade &&
           outlets_outdate(delivery->outlets, change->table, delivery->facts.csn);
}

/* Changes that the target has already are read only to be counted. */
static bool add_change(Delivery *delivery, Batch *batch, Change *change, bool applies,
                       GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (is_outdated(delivery, change))
        return true;
    if (!bind_change(delivery, change, &cause)) {
        bool lasting = error_is(cause, ERROR_FAILED) || error_is(cause, ERROR_USAGE);
        if (lasting)
            outlets_note_outdated(delivery->outlets, change->table);
        applies &= !is_outdated(delivery, change);
        if (!lasting ||
            (applies && !(is_ruled_out(delivery) && delivery->ruling.rule == &skipping)))
            return error_pass(error, &cause);
        if (applies)
            note_discard(batch, NULL, &(Original){*change, delivery->facts}, cause->message);
        return true;
    }
    for (unsigned i = 0; i < delivery->last_outlets->len; i++) {
        Outlet *outlet = delivery->last_outlets->pdata[i];
        change->table = outlet->mapping->source;
        if (takes(delivery, outlet) && !add_mapped(delivery, batch, outlet, change, applies, error))
            return false;
    }
    return true;
}

bool delivery_add(Delivery *delivery, Batch *batch, Change *change, BatchBounds bounds,
                  GError **error)
{
    Csn csn = delivery->facts.csn;
    if (csn <= delivery->after || csn <= MIN(bounds.applied, bounds.counted) ||
        add_change(delivery, batch, change, csn > bounds.applied, error))
        return true;
    g_autoptr(GString) key = g_string_new(NULL);
    if (change->kind != CHANGE_TRUNCATE)
        table_append_key(key, change->table, change->before ?: change->after);
    return error_context(error, "cannot apply the %s on %s%s%s%s at CSN %" G_GUINT64_FORMAT,
                         change_kind_name(change->kind), change->table->label, key->len ? " (" : "",
                         key->str, key->len ? ")" : "", csn);
}
