/* What lockstep knows of a database beyond what ODBC tells, and the parts of a Driver that work by
 * it. Any member of a dialect may be zero: ODBC's own answer, or standard SQL, is then used. */
#pragma once

#include "drivers/odbc/odbc.h"

/* What a type's values are like. A Column has these in `native.modifier`. */
enum {
    TRAIT_SPECIALS = 1 << 0,       /* it holds NaN and infinities, or years beyond 1 to 9999 */
    TRAIT_INFINITIES = 1 << 1,     /* a float that holds those, but not NaN */
    TRAIT_NUL = 1 << 2,            /* text that holds NUL characters */
    TRAIT_TRIMS = 1 << 3,          /* text that loses trailing spaces */
    TRAIT_PADS = 1 << 4,           /* text or bytes that are filled up to the size */
    TRAIT_NOT_EMPTY = 1 << 5,      /* an empty value would become NULL */
    TRAIT_LONG = 1 << 6,           /* read in pieces and bound as long data, whatever its size */
    TRAIT_DOUBLE = 1 << 7,         /* a float that travels as a C double, not as text */
    TRAIT_PARSED = 1 << 8,         /* JSON whose keys are sorted and whose spacing is fixed */
    TRAIT_CLOCK = 1 << 9,          /* an interval of less than 839 hours, without days */
    TRAIT_WHOLE_SECONDS = 1 << 10, /* unless the type has a number */
    TRAIT_NUMERIC = 1 << 11,       /* text that looks like a number becomes a double */
    TRAIT_NARROW = 1 << 12,        /* text that is bound as UTF-8 even in a `wide` dialect */
};

/* A family of column types. Numbers in the type's name give the size and the scale. In SQL here,
 * "@" stands for the quoted column, "#" for "size,scale", and "?", which comes once, for a value.
 */
typedef struct {
    const char
        *pattern; /* a regular expression for all its words, in lower case; NULL ends a list */
    ValueKind kind;
    int size; /* if the name has no number, or the kind is an integer or a float */
    unsigned traits;
    const char *read;  /* gives text that `decode` reads, or bytes; default "@" */
    const char *write; /* makes a value of the canonical text; default "?" */
    const char *match; /* true only for exactly that value; default "@ = " and `write` */
} OdbcType;

/* The columns of the catalog's queries. Flags are "1" or "0", and a schema is "" if there are none.
 * Rows of one table, index or key come together and in the order of its columns. */
enum {
    AT_SCHEMA,
    AT_TABLE,
    AT_NAME, /* of the column, index or foreign key */
    AT_REST,
};
enum {
    TABLE_OTHER = AT_NAME, /* "" for a table; else what it is, such as "view" */
    TABLE_ROWS,
    TABLE_BYTES,
    TABLE_UNSAFE,   /* flag: it takes no part in transactions */
    TABLE_TRIGGERS, /* flag: lockstep's writes would fire one */
};
enum {
    COLUMN_TYPE = AT_REST, /* with its numbers */
    COLUMN_NOT_NULL,
    COLUMN_DEFAULT, /* as SQL */
    COLUMN_COUNTER,
    COLUMN_LOOSE,    /* flag: Column.compares_loosely */
    COLUMN_STANDARD, /* only in ODBC's own catalog: the number of the SQL type */
};
enum {
    INDEX_COLUMN = AT_REST,
    INDEX_PRIMARY,
    INDEX_UNIQUE,
    INDEX_PLAIN,
    INDEX_DESCENDING,
};
enum {
    KEY_COLUMN = AT_REST,
    KEY_PARENT_SCHEMA,
    KEY_PARENT_TABLE,
    KEY_PARENT_COLUMN,
    KEY_ON_UPDATE, /* "NO ACTION", "CASCADE", ... */
    KEY_ON_DELETE,
};

struct OdbcDialect {
    /* The session. Lists end with NULL. */
    const char *attributes;     /* "KEY=VALUE;...", which replace the user's */
    const char *braced;         /* the characters for which a value is put in braces */
    const char *const *session; /* statements that run first */
    const char *bypass; /* tried under OPEN_WRITE and OPEN_INSPECT, to set `bypasses_triggers` */
    /* One row: Connection's `identity` and `instance`, then OdbcConnection's `schema`. */
    const char *identity_sql;
    bool wide; /* text values travel as UTF-16, since the driver's narrow text may not be UTF-8 */
    /* For a database that stores names in another case than its catalog here shows them. Not called
     * for a name that is `verbatim`. */
    void (*append_name)(GString *sql, const char *name);
    const char *error_prefix; /* in a message, goes before the database's own number */
    /* Given the code that the SQLSTATE suggests, for the connection's last failure. */
    ErrorCode (*classify)(const OdbcConnection *odbc, ErrorCode code);
    /* Whether that failure says that what a step creates is there already. */
    bool (*exists_already)(const OdbcConnection *odbc);

    /* Likewise for a duplicate key, which the SQLSTATE 23505 says too. */
    bool (*is_duplicate)(const OdbcConnection *odbc);

    /* The catalog: all four queries, or none. They list lockstep's own tables too. */
    const char *tables_sql, *columns_sql, *indexes_sql, *foreign_keys_sql;
    const OdbcType *types;            /* the first that matches counts; with none, KIND_NATIVE */
    void (*describe)(Column *column); /* amends what `types` made of `column->type` */

    bool reads_all; /* it knows what its defaults mean, and adds checks and the rest itself */

    /* Reading. */
    const char *const *snapshot; /* the first statements of a consistent read's transaction */
    const char *lock;            /* runs before them for each table, which is "@" */
    const char *only;            /* goes before a table's name in SELECT, UPDATE and DELETE */
    bool loose_widths;           /* a value may be longer than its column says */
    bool holds_results;          /* the driver keeps a whole result in memory; LIMIT works */
    /* Turns what `read` gave into the canonical value, in place of odbc_decode. With it, only bytes
     * that have no `read` are fetched as bytes. */
    const char *(*decode)(const Column *column, Arena *arena, Value *value);

    /* Writing. */
    /* The text that `write` takes for a number or a time, if that is not the canonical one. */
    Value (*encode)(const Column *column, Arena *arena, Value value);
    const char *conflict_clause; /* follows INSERT and UPDATE */
    const char *insert_clause;   /* goes before VALUES */
    unsigned list_rows; /* that one statement inserts or deletes, if that is faster than arrays */
    /* Likewise, an update of so many rows by their keys. Each row's parameters are for `columns`,
     * of which the first `set_count` are set, and the rest are the key. */
    char *(*update_list)(const OdbcConnection *odbc, const Table *table, const GPtrArray *columns,
                         unsigned set_count, size_t rows);
    bool keeps_bindings; /* the driver reads a bound value and its length anew for each run */
    bool counts_singly;  /* an array of updates or deletes gives no row count to trust */
    /* What follows WHERE to reach one of several equal rows: a format of the condition (%1$s) and
     * the table (%2$s). Without it, tables that have no key cannot be followed. */
    const char *one_row;
    const char *analyze, *drop; /* statements on the table "@" */
    OwnSyntax own_syntax;       /* its `options` end every CREATE TABLE */
};

/* Sets kind, size, scale and traits from `column->type`. False if no family has that type. */
bool odbc_describe(const OdbcDialect *dialect, Column *column);
/* From the text of a number, or of a time in ISO 8601. Returns NULL, or why it cannot. */
const char *odbc_decode(const Column *column, Arena *arena, Value *value);

extern const SqlOps odbc_sql_ops;
extern const CatalogOps odbc_catalog_ops;
extern const TargetOps odbc_target_ops;

/* For SnapshotOps. A chunk's `condition` is SQL, or NULL. */
bool odbc_snapshot_begin(Connection *connection, const GPtrArray *tables, Csn *cut, GError **error);
bool odbc_read(Connection *connection, const Table *table, Chunk chunk, RowSink *sink,
               GError **error);
bool odbc_select_rows(Connection *connection, const char *sql, Table **shape, RowSink *sink,
                      GError **error);

/* For SourceOps: each table's columns and key. */
bool odbc_fingerprints(Connection *connection, const char *pipeline, GPtrArray *fingerprints,
                       GError **error);
const char *odbc_compare_fingerprints(const char *before, const char *after);

/* For SchemaOps. A step, and each of its extras, is one statement. */
bool odbc_run(Connection *target, const Step *const *steps, size_t count, GPtrArray *not_carried,
              GError **error);
bool odbc_drop(Connection *target, const GPtrArray *tables, GError **error);

/* Members of odbc_target_ops. */
bool odbc_check_target(Connection *connection, const Intent *intent, Report *report,
                       GError **error);
const char *odbc_accepts(const Column *source, const Column *target);
ValueCheck odbc_value_check(const Column *source, const Column *target);
bool odbc_clear(Connection *connection, const GPtrArray *tables, GError **error);
RowSink *odbc_load_begin(Connection *connection, const Table *table, bool whole, bool native,
                         GError **error);
bool odbc_load_end(Connection *connection, GError **error);
bool odbc_apply(Connection *connection, const ChangeSet *sets, size_t count, CommitMode mode,
                size_t *failed, GError **error);
bool odbc_find(Connection *connection, const Table *table, const Value *match, RowSink *sink,
               GError **error);
Diagnosis odbc_diagnose(const Connection *connection, const GError *error);
