/* A schema's way from one PostgreSQL database to another.
 *
 * pg_dump writes the DDL (dump.c), which is cut into entries (entries.c). The catalog says which
 * table each belongs to and which must be left out (objects.c). They get their new names (rename.c)
 * and become steps (steps.c), beside those for sequences and materialized views (data.c). extract.c
 * drives all that, and run.c runs the steps on the target. */
#pragma once

#include "drivers/postgres/parts.h"
#include "drivers/postgres/schema/sql.h"

/* The SQLSTATE of a warning by which a step says what it could not carry. */
#define PG_NOT_CARRIED "01L01"
/* That warning, in a PL/pgSQL handler. As a format, it takes the subject's literal. */
#define PG_WARN_NOT_CARRIED                                                                        \
    "RAISE WARNING '%%: %%', %s, SQLERRM USING ERRCODE = '" PG_NOT_CARRIED "';"

/* The OIDs of system catalogs, which are the same in every release. */
enum {
    CLASS_DEFAULT_ACL = 826,
    CLASS_RELATION = 1259,
    CLASS_CONSTRAINT = 2606,
    CLASS_RULE = 2618,
    CLASS_TRIGGER = 2620,
    CLASS_POLICY = 3256,
    CLASS_STATISTICS = 3381,
    CLASS_EVENT_TRIGGER = 3466,
    CLASS_PUBLICATION = 6104,
    CLASS_PUBLISHED_TABLE = 6106,
    CLASS_PUBLISHED_SCHEMA = 6237,
};

/* One object's part of a dump. */
typedef struct {
    unsigned number;       /* its place in the dump's table of contents */
    unsigned parent;       /* the number of the entry that a comment or a grant is about, or 0 */
    uint32_t class, id;    /* of the object; both 0 for what has no catalog row of its own */
    char *label;           /* for people: a hostile name can garble it */
    GPtrArray *statements; /* at least one, unless it is a schema that every database has */
    /* In force for it, as SQL; NULL for the usual ones. Interned. */
    const char *tablespace, *access_method;
} Entry;

/* A relation, or something that belongs to one. */
typedef struct Object {
    uint64_t key;
    uint32_t class, id;
    char kind; /* a relation's relkind, a constraint's contype, 'r' for a restrictive policy */
    const char *schema, *name; /* relations, constraints and statistics; interned */
    const char *column;        /* a sequence's owner, or "" */
    bool left_out;
    struct Object *relation;           /* what it belongs to: a table or a view belongs to itself */
    const Route *route;                /* that relation's, or NULL */
    const char *new_schema, *new_name; /* NULL unless it is renamed; interned */
} Object;

typedef struct {
    GPtrArray *all; /* Object: relations, then the rest, each by OID */
    GHashTable *by_key, *by_name;
    GHashTable *routes; /* by the table's OID */
    bool renames;
} Objects;

/* catalog/dependents.c */
enum {
    DEPENDENT_CLASS,
    DEPENDENT_ID,
    DEPENDENT_COLUMN,      /* its name, or "" for the whole object */
    DEPENDENT_DESCRIPTION, /* "" if it goes without saying */
};
/* Everything that dropping the `seeds` would drop. That is a query for class, OID, column number
 * and whether the seed goes without saying. The relations that the query `spared` gives stay. */
PGresult *pg_query_dependents(PgConnection *pg, const char *seeds, const char *spared,
                              const char *const *parameters, GError **error);

/* dump.c */
/* The schema as pg_dump writes it, without the `excluded` array of Table. */
char *pg_dump_schema(PgConnection *pg, const GPtrArray *excluded, GError **error);

/* entries.c */
/* An array that owns its Entries. */
GPtrArray *entries_parse(const char *dump);

/* objects.c */
/* `excluded` is an array of the Tables that have no route. `not_carried` is NULL if no table
 * will be created. */
Objects *objects_read(PgConnection *pg, const GPtrArray *routes, const GPtrArray *excluded,
                      GPtrArray *not_carried, GError **error);
void objects_free(Objects *objects);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Objects, objects_free)
/* These give NULL for what is neither part of a relation nor left out. */
Object *objects_find(const Objects *objects, uint32_t class, uint32_t id);
/* By the qualified name that `sql` starts with. */
Object *objects_find_named(const Objects *objects, uint32_t class, const char *sql);
/* What tells relations, or statistics, apart by name. */
char *object_name_key(uint32_t class, const char *schema, const char *name);
bool object_is_index(const Object *object);
/* Its qualified name on the target, quoted. */
const char *object_target_name(const Object *object);

/* rename.c */
/* Gives new names to renamed tables and to what shares a namespace with them. */
void rename_objects(Objects *objects);
/* A statement about `subject`, which may be NULL, with the new names. */
char *rename_statement(const Objects *objects, const Object *subject, const char *sql);

/* steps.c */
/* Where the target must differ from what the dump says. Both are keyed by a relation's OID. */
typedef struct {
    GHashTable *identities; /* the relreplident that it had before a pipeline made it FULL */
    /* Arrays of quoted roles. The source's default privileges may have reached the target in an
     * earlier run, and must not add to the grants of a relation that is created after them. */
    GHashTable *grantees;
} Adjustments;
void add_entry_steps(Script *script, const GPtrArray *entries, const Objects *objects,
                     const Adjustments *adjustments);

/* data.c */
bool pg_add_sequence_steps(PgConnection *pg, const Objects *objects, Script *script,
                           GError **error);
bool pg_add_refresh_steps(PgConnection *pg, const Objects *objects, Script *script, GError **error);

/* run.c */
bool pg_schema_run(Connection *target, const Step *const *steps, size_t count,
                   GPtrArray *not_carried, GError **error);
bool pg_schema_drop(Connection *target, const GPtrArray *tables, GError **error);
/* What steps are written for, besides the settings of every session. */
#define PG_STORAGE_DEFAULTS(set)                                                                   \
    set " default_tablespace = '';\n" set " default_table_access_method = heap;\n"
