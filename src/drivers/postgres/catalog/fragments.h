/* Pieces of SQL that several queries of the catalogs share. */
#pragma once

#include "drivers/postgres/session/connection.h"

/* An SQL condition on pg_namespace n: it holds users' objects. */
#define PG_USER_SCHEMA                                                                             \
    "n.nspname !~ '^(pg_|" STAGE_PREFIX                                                            \
    ")' AND n.nspname NOT IN ('information_schema', '" PG_OWN_SCHEMA "')"
/* An SQL condition on an object of that catalog. */
#define PG_NOT_IN_EXTENSION(catalog, id)                                                           \
    "NOT EXISTS (SELECT FROM pg_depend e WHERE e.classid = '" catalog "'::regclass "               \
    "AND e.objid = " id " AND e.deptype = 'e')"
/* An SQL condition on that pg_attribute. From 18, old rows may break a NOT NULL. */
#define PG_NEVER_NULL(a)                                                                           \
    "(" a ".attnotnull AND (" a ".attrelid, " a ".attnum) NOT IN (SELECT conrelid, conkey[1]"      \
    " FROM pg_constraint WHERE contype = 'n' AND NOT convalidated AND conrelid <> 0))"
/* A recursive query "parts" of every user's type that is part of the type of a column a. */
#define PG_TYPE_PARTS(condition)                                                                   \
    "parts(root, part) AS (SELECT atttypid, atttypid FROM pg_attribute a"                          \
    " WHERE atttypid >= 16384 AND " condition " UNION SELECT root, inside FROM parts, pg_type t,"  \
    " unnest(ARRAY[t.typelem, t.typbasetype] || ARRAY(SELECT atttypid FROM pg_attribute"           \
    "  WHERE attrelid = t.typrelid UNION ALL SELECT CASE t.oid WHEN rngtypid THEN rngsubtype"      \
    "  ELSE rngtypid END FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid))) inside"          \
    " WHERE t.oid = part AND inside >= 16384)"
/* What decides the values of pg_type t, as text that compares between databases. */
#define PG_TYPE_DEFINITION                                                                         \
    "concat((SELECT E'enum\\n' || string_agg(to_json(enumlabel)::text, E'\\n' ORDER BY"            \
    " enumsortorder) FROM pg_enum WHERE enumtypid = t.oid),"                                       \
    " format_type(nullif(t.typbasetype, 0), t.typtypmod),"                                         \
    " (SELECT rngsubtype::regtype FROM pg_range WHERE rngtypid = t.oid),"                          \
    " (SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ','"          \
    "  ORDER BY attnum) FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0"              \
    "  AND NOT attisdropped))"

/* An SQL literal: the pattern of a pipeline's publication and slot. */
#define PG_OWN_NAME "'^lockstep_[0-9a-f]+$'"
/* A query for the tables in that publication, as pg_publication_rel r. */
#define PG_PUBLISHED(name)                                                                         \
    "SELECT prrelid FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid"          \
    " WHERE p.pubname = " name

/* SQL conditions on pg_class c and pg_index i: the index can identify rows in the stream, and the
 * order of preference among those that can. */
// clang-format off
#define PG_USABLE_KEY                                                                              \
    "i.indisunique AND i.indimmediate AND i.indisvalid AND i.indpred IS NULL "                     \
    "AND i.indexprs IS NULL AND NOT EXISTS (SELECT FROM pg_attribute k "                           \
    "WHERE k.attrelid = i.indrelid AND k.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1]) "  \
    "AND (NOT " PG_NEVER_NULL("k") " OR k.attgenerated <> '' OR k.attcollation <> "                \
    "i.indcollation[array_position(i.indkey::int2[], k.attnum)])) AND NOT i.indclass::oid[] && "   \
    "ARRAY(SELECT oid FROM pg_opclass WHERE NOT opcdefault)"
// clang-format on
/* The identities that lockstep has replaced with FULL: see source/identity.c. */
#define PG_BORROWED                                                                                \
    "(SELECT p.pubname, m[1]::oid relid, m[2] letter, m[3]::oid index FROM pg_publication p,"      \
    " regexp_matches(obj_description(p.oid, 'pg_publication'),"                                    \
    " '(\\d{1,10})=([dni])(\\d{1,10})', 'g') m WHERE p.pubname ~ " PG_OWN_NAME ")"
/* A table keeps its key while its identity is borrowed. */
#define PG_KEY_ORDER                                                                               \
    "(i.indisreplident OR i.indexrelid IN (SELECT index FROM " PG_BORROWED " b JOIN pg_class t"    \
    " ON t.oid = relid AND t.relreplident = 'f')) DESC, i.indisprimary DESC, i.indnkeyatts,"       \
    " i.indkey::text"
/* An SQL condition on pg_class c: the stream would not say which row an update or delete means. */
#define PG_NEEDS_FULL_IDENTITY                                                                     \
    "(c.relreplident <> 'f' AND NOT EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.oid "      \
    "AND (c.relreplident = 'd' AND i.indisprimary OR c.relreplident = 'i' AND i.indisreplident) "  \
    "AND " PG_USABLE_KEY "))"
/* The same, or its filter needs that; `ids` is the parameter with pg_filtered_ids. */
#define PG_WANTS_FULL_IDENTITY(ids)                                                                \
    "(c.relreplident <> 'f' AND c.oid = ANY (" ids "::oid[]) OR " PG_NEEDS_FULL_IDENTITY ")"
