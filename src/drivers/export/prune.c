/* With no catalog to ask, what a statement needs is told from the names in it. */
#include "drivers/export/parts.h"
#include "model/sql_token.h"

/* Moves past a name, and returns it as a table's label would spell it; NULL if it is none. */
static const char *take_name(Lexeme *at, bool qualified)
{
    const char *name = at->kind == LEXEME_WORD || at->kind == LEXEME_NAME ? lexeme_text(*at) : NULL;
    *at = lexeme_next(*at);
    if (!name || !lexeme_take(at, "."))
        return name;
    name = qualified ? spell("%s.%s", name, lexeme_text(*at) ?: "") : name;
    *at = lexeme_next(*at);
    return name;
}

/* The view or routine that the step makes, or NULL. A _RETURN rule completes a view. */
static const char *subject_of(const Step *step, const Driver *origin)
{
    if (!text_matches("^((materialized )?view|function|procedure) | _RETURN$", step->label,
                      G_REGEX_RAW))
        return NULL;
    for (Lexeme at = lexeme_first(step->sql, syntax_of(origin->dialect)); at.kind != LEXEME_END;) {
        if (lexeme_take(&at, "VIEW") || lexeme_take(&at, "FUNCTION") ||
            lexeme_take(&at, "PROCEDURE"))
            return take_name(&at, origin->default_schema);
        at = lexeme_next(at);
    }
    return NULL;
}

/* PostgreSQL makes a routine without looking into a body in dollar quotes. */
static Lexeme skip_body(Lexeme at)
{
    const char *last =
        at.syntax == SYNTAX_POSTGRES && *at.start == '$' ? strchr(at.start + 1, '$') : NULL;
    g_autofree char *tag = last ? g_strndup(at.start, last + 1 - at.start) : NULL;
    const char *end = tag ? strstr(last + 1, tag) : NULL;
    return end ? lexeme_first(end + strlen(tag), at.syntax) : at;
}

static const char *first_absent(const char *sql, const Driver *origin, GHashTable *absent)
{
    for (Lexeme at = lexeme_first(sql, syntax_of(origin->dialect)); at.kind != LEXEME_END;) {
        at = skip_body(at);
        const char *name = take_name(&at, origin->default_schema);
        if (name && g_hash_table_contains(absent, name))
            return name;
    }
    return NULL;
}

/* A table's own definition and indexes need no other table. A counter's label names its table. */
static const char *lacks(const Step *step, const Driver *origin, GHashTable *absent)
{
    const char *of = step->phase == PHASE_SEQUENCES ? strstr(step->label, " of ") : NULL;
    if (step->phase == PHASE_SEQUENCES)
        return of ? g_hash_table_lookup(absent, intern(of + strlen(" of "))) : NULL;
    if (step->route && step->phase <= PHASE_INDEXES)
        return NULL;
    const char *name = first_absent(step->sql, origin, absent);
    for (unsigned i = 0; !name && !*step->sql && i < step->extras->len; i++)
        name = first_absent(step->extras->pdata[i], origin, absent);
    return name;
}

void export_prune_script(Script *script, const Driver *origin, GHashTable *absent)
{
    for (unsigned known = 0; known < g_hash_table_size(absent);) {
        known = g_hash_table_size(absent);
        for (unsigned i = 0; i < script->steps->len;) {
            const Step *step = script->steps->pdata[i];
            const char *name = lacks(step, origin, absent);
            if (!name) {
                i++;
                continue;
            }
            const char *subject = subject_of(step, origin);
            if (subject)
                g_hash_table_add(absent, (char *)subject);
            if (step->phase != PHASE_SEQUENCES)
                strings_add(script->not_carried, "%s (it needs %s)", step->label, name);
            g_ptr_array_remove_index(script->steps, i);
        }
    }
}
