/* The mapper finds the TABLE or MAP statements that concern a source table, compiles each once
 * into a Mapping, and then turns each change into changes shaped like its targets. One thread uses
 * a mapper; its mappings never change, so threads may share those. */
#pragma once

#include "model/sink.h"
#include "plan/formula/facts.h"
#include "plan/rule.h"

typedef struct Mapper Mapper;
typedef struct Mapping Mapping;

/* One statement, for one definition of one source table. */
struct Mapping {
    const Rule *rule;
    const Table *source;
    /* The rows that come out: the target's names and key, in the kinds that the source or the
     * expressions give. It is a Route's `source`. */
    Table *mapped;
    /* A Replicat's only. `target` is `existing` with just the columns and key of `mapped`. Once the
     * caller has given its columns their adapter_kind, it is a Route's `target`. */
    Table *target, *existing;
    /* Every row comes out whole and unchanged, so a load need not look at them. */
    bool identity;
    /* For each column of `mapped`, the source's column that it copies, or -1 if it is computed. */
    int *origins;
    bool filters, ranges; /* it has WHERE or FILTER; and @RANGE */
    bool inserts_only;    /* nothing but inserts comes out: INSERTALLRECORDS */
    /* It compares or keys by old values that a log holds only when it is told to. */
    bool needs_old_rows;
    /* Where a change goes that fails here: MAPEXCEPTION, or the EXCEPTIONSONLY statement that
     * follows. Give it the source's change, and the failure in its facts. May be NULL. */
    Mapping *exception;
    const char *notice; /* for the report: "no key: all columns find a row", say. May be NULL. */
    void *user;         /* the caller's */
    struct Program *program;
};

typedef struct {
    /* Where a Replicat's targets are, and the schema of a one-part TARGET. `catalog` is NULL for an
     * Extract or a pump, whose mappings take their shape from the source. */
    const Catalog *catalog;
    const char *default_schema; /* NULL in an engine without schemas */
    bool by_position;           /* ASSUMETARGETDEFS OVERRIDE */
    /* The tables come without the columns that COLSEXCEPT names. */
    bool selected;
    Surroundings surroundings;
} MapperOptions;

/* Borrows the group. */
Mapper *mapper_new(const Group *group, const MapperOptions *options);
void mapper_free(Mapper *mapper);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Mapper, mapper_free)

/* A fresher catalog, for the tables that are bound from now on. */
void mapper_use_catalog(Mapper *mapper, const Catalog *catalog);

/* True if a statement matches the name and no exclusion does. */
bool mapper_concerns(const Mapper *mapper, const char *schema, const char *name);
/* The mappings of a definition, in the file's order; none if nothing concerns it. They are made at
 * the first call for that address, and last as long as the mapper. NULL, with the statement's file
 * and line in the error, if a target table or a column is not there. */
const GPtrArray *mapper_bind(Mapper *mapper, const Table *source, GError **error);

/* Where one statement sends a table. */
typedef struct {
    const Rule *rule;
    const char *schema, *name; /* interned */
    const Table *existing;     /* of the catalog; NULL if that lacks it */
    bool shared;               /* the source is one partition of what the target holds */
    GPtrArray *excluded;       /* patterns of the columns that are left out */
} Aim;

/* An Aim for each mapping that mapper_bind would make, whether or not the target can take it. */
GArray *mapper_aim(const Mapper *mapper, const Table *source, GError **error);
/* The same, but empty if a target is missing. Only the table's name need be known. */
GArray *mapper_aims(const Mapper *mapper, const Table *source);
const Aim *aims_find(const GArray *aims, const Rule *rule);
const Group *mapper_group(const Mapper *mapper);

typedef enum {
    MAPPED_CHANGES,  /* `count` is 1, or 2 for an update whose old row is inserted too */
    MAPPED_IGNORED,  /* by a filter or IGNOREDELETES and the like, or nothing that is mapped is set
                      */
    MAPPED_UNTESTED, /* the filter needs a column that the record lacks: discard it, and warn */
    MAPPED_RAISED,   /* FILTER's RAISEERROR: give `code` to REPERROR */
    MAPPED_FAILED,   /* an invalid result, or a needed column that the record lacks: to REPERROR */
} Verdict;

typedef struct {
    Verdict verdict;
    unsigned count;
    Change changes[2];  /* of `mapped` */
    Value tokens;       /* the record's own, and those that TOKENS adds */
    int code;           /* MAPPED_RAISED */
    const char *reason; /* from MAPPED_UNTESTED on: names the column and the fix; in the arena */
} Mapped;

/* Sets ERROR_REJECTED, with the statement, the row and the reason. */
void mapped_fail(const Change *change, const Mapping *mapping, const char *reason, GError **error);

/* An insert that comes out lacks the columns that its COLMAP makes missing, and under an exception
 * map those that the record lacks: they take their defaults.
 * `change` is of `mapping->source`. The result borrows from it, the mapping and the arena. */
void mapping_apply(const Mapping *mapping, const Change *change, const Facts *facts, Arena *arena,
                   Mapped *result);

/* The same for a row of a load, which SQLPREDICATE concerns too. It becomes a row of `mapped`, or
 * NULL if it is left out. A row that fails or is raised is ERROR_REJECTED. */
bool mapping_apply_loaded(const Mapping *mapping, const Value **row, Value *tokens,
                          const Facts *facts, Arena *arena, GError **error);

/* Told of what became of each change that a mapped reader reads, under each of its mappings. For
 * a verdict from MAPPED_UNTESTED on, true passes over the change and false stops the reader. For a
 * change that has none, `mapping` and `mapped` are NULL. */
typedef bool (*MappedHook)(void *data, const Mapping *mapping, const Event *event,
                           const Mapped *mapped, GError **error);

/* For an Extract or a pump: gives the changes of `reader` as its TABLE statements for that `output`
 * (-1: any) make them. It takes `reader` and borrows the mapper. Without a hook, a change that
 * cannot be mapped is ERROR_REJECTED.
 * It may give EVENT_NONE before the end, after passing over many changes, and is then `behind`. */
ChangeReader *mapped_reader_new(ChangeReader *reader, Mapper *mapper, int output, MappedHook hook,
                                void *data);
