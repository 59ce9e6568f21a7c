/* Renames tables in the dump's statements. A table's indexes, sequences and statistics share its
 * schema's namespace, so they move with it and are named after it: when t becomes t2, t_pkey
 * becomes t2_pkey and by_date becomes t2_by_date. The target may then hold both tables. */
#include "drivers/postgres/schema/schema.h"

static bool is_renamed(const Object *object)
{
    return object->route && route_renames(object->route);
}

/* True if the name was free. */
static bool take_name(GHashTable *taken, const Object *object, const char *schema, const char *name)
{
    return g_hash_table_add(taken, object_name_key(object->class, schema, name));
}

static const char *choose_name(GHashTable *taken, const Object *object)
{
    const Route *route = object->route;
    size_t stem = strlen(route->whole->name);
    bool named_after =
        !strncmp(object->name, route->whole->name, stem) && object->name[stem] == '_';
    g_autofree char *wanted = route->target_name == route->whole->name
                                  ? g_strdup(object->name)
                                  : g_strdup_printf("%s_%s", route->target_name,
                                                    object->name + (named_after ? stem + 1 : 0));
    g_autoptr(GString) name = g_string_new(wanted);
    for (unsigned attempt = 0;
         name->len > PG_NAME_LIMIT || !take_name(taken, object, route->target_schema, name->str);
         attempt++) {
        g_autofree char *suffix = g_strdup_printf("_%08x", g_str_hash(wanted) + attempt);
        const char *end = NULL;
        g_utf8_validate(wanted, (gssize)MIN(strlen(wanted), PG_NAME_LIMIT - strlen(suffix)), &end);
        g_string_printf(name, "%.*s%s", (int)(end - wanted), wanted, suffix);
    }
    return intern(name->str);
}

void rename_objects(Objects *objects)
{
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) followers = g_ptr_array_new();
    for (unsigned i = 0; i < objects->all->len; i++) {
        Object *object = objects->all->pdata[i];
        if (object->left_out ||
            (object->class != CLASS_RELATION && object->class != CLASS_STATISTICS))
            continue;
        if (!is_renamed(object)) {
            take_name(taken, object, object->schema, object->name);
        } else if (object->relation == object) {
            object->new_schema = object->route->target_schema;
            object->new_name = object->route->target_name;
            take_name(taken, object, object->new_schema, object->new_name);
        } else {
            g_ptr_array_add(followers, object);
        }
    }
    for (unsigned i = 0; i < followers->len; i++) {
        Object *object = followers->pdata[i];
        object->new_schema = object->route->target_schema;
        object->new_name = choose_name(taken, object);
    }
}

typedef struct {
    const Objects *objects;
    const Object *subject;
    const Object *index; /* the subject, or the index of a subject that is a constraint */
    bool has_queries;    /* a view or a policy */
    Token previous;      /* the last token */
    Token opener;        /* the last one other than "(" and ONLY */
    GString *out;
} Rewriter;

/* The functions below append what replaces the text at `token` and return where that text ends, or
 * return NULL if it is not theirs to replace. */

static const char *rewrite_regclass(Rewriter *rewriter, Token token)
{
    if (*token.start != '\'' || !sql_skip(token.end, "::regclass"))
        return NULL;
    g_autofree char *name = token_unquote(token);
    const Object *object = objects_find_named(rewriter->objects, CLASS_RELATION, name);
    if (!object || !object->new_name)
        return NULL;
    pg_append_literal(rewriter->out, object_target_name(object));
    return token.end;
}

static const char *rewrite_qualified(Rewriter *rewriter, Token token)
{
    uint32_t class = token_is(rewriter->previous, "STATISTICS") ? CLASS_STATISTICS : CLASS_RELATION;
    const Object *object = objects_find_named(rewriter->objects, class, token.start);
    if (!object || !object->new_name)
        return NULL;
    Token name = sql_token(token.end + 1);
    if (*name.end == '(' && !token_is(rewriter->previous, "REFERENCES"))
        return NULL; /* a function of the same name */
    g_string_append(rewriter->out, object_target_name(object));

    /* A query's columns are qualified by the table's old name, so that becomes its alias. */
    Token opener = rewriter->opener;
    if (rewriter->has_queries && object->new_name != object->name &&
        (token_is(opener, "FROM") || token_is(opener, "JOIN") || token_is(opener, ",")) &&
        sql_token(name.end).kind != TOKEN_NAME)
        g_string_append_printf(rewriter->out, " %s", pg_quote_name(object->name));
    return name.end;
}

/* A policy's subqueries, and whole-row references, name the subject's own table bare. */
static const char *rewrite_own_table(Rewriter *rewriter, Token token)
{
    const Object *table = rewriter->subject ? rewriter->subject->relation : NULL;
    if (!table || !table->new_name ||
        (rewriter->subject->class != CLASS_POLICY && token.end[1] != '*'))
        return NULL;
    g_autofree char *qualifier = token_unquote(token);
    g_autofree char *column = token_unquote(sql_token(token.end + 1));
    if (!g_str_equal(qualifier, table->name) ||
        (token.end[1] != '*' && table_find_column(table->route->whole, column) < 0))
        return NULL;
    g_string_append(rewriter->out, pg_quote_name(table->new_name));
    return token.end;
}

/* CREATE INDEX x, ADD CONSTRAINT x, CLUSTER ON x, USING INDEX x. */
static const char *rewrite_index(Rewriter *rewriter, Token token)
{
    const Object *index = rewriter->index;
    Token previous = rewriter->previous;
    if (!index || !index->new_name ||
        !(token_is(previous, "INDEX") || token_is(previous, "CONSTRAINT") ||
          token_is(previous, "ON")))
        return NULL;
    g_autofree char *name = token_unquote(token);
    if (!g_str_equal(name, index->name))
        return NULL;
    g_string_append(rewriter->out, pg_quote_name(index->new_name));
    return token.end;
}

static const char *rewrite(Rewriter *rewriter, Token token)
{
    if (token.kind == TOKEN_STRING)
        return rewrite_regclass(rewriter, token);
    if (token.kind != TOKEN_NAME || token_is(rewriter->previous, "."))
        return NULL;
    if (*token.end != '.')
        return rewrite_index(rewriter, token);
    const char *end = rewrite_qualified(rewriter, token);
    return end ? end : rewrite_own_table(rewriter, token);
}

static const Object *index_of(const Objects *objects, const Object *subject)
{
    if (!subject || !subject->relation || !object_is_index(subject))
        return NULL;
    g_autofree char *key =
        object_name_key(CLASS_RELATION, subject->relation->schema, subject->name);
    return g_hash_table_lookup(objects->by_name, key);
}

char *rename_statement(const Objects *objects, const Object *subject, const char *sql)
{
    if (!objects->renames)
        return g_strdup(sql);
    Rewriter rewriter = {
        .objects = objects,
        .subject = subject,
        .index = index_of(objects, subject),
        .has_queries = sql_skip(sql, "CREATE VIEW") || sql_skip(sql, "CREATE OR REPLACE VIEW") ||
                       sql_skip(sql, "CREATE MATERIALIZED VIEW") || sql_skip(sql, "CREATE POLICY"),
        .previous = sql_token(""),
        .opener = sql_token(""),
        .out = g_string_new(NULL),
    };
    for (Token token = sql_token(sql); token.kind != TOKEN_END; token = sql_token(sql)) {
        g_string_append_len(rewriter.out, sql, token.start - sql);
        sql = rewrite(&rewriter, token);
        if (!sql) {
            g_string_append_len(rewriter.out, token.start, token.end - token.start);
            sql = token.end;
        }
        rewriter.previous = token;
        if (!token_is(token, "(") && !token_is(token, "ONLY"))
            rewriter.opener = token;
    }
    return g_string_free(rewriter.out, FALSE);
}
