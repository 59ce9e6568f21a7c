/* What the files of the driver give each other. */
#pragma once

#include "drivers/odbc/dialect.h"

/* connection.c. The text that SQLGetInfo gives, interned; "" if it gives none. */
const char *odbc_info(const OdbcConnection *odbc, SQLUSMALLINT type);
unsigned odbc_info_short(const OdbcConnection *odbc, SQLUSMALLINT type);
unsigned odbc_info_mask(const OdbcConnection *odbc, SQLUSMALLINT type);
/* Appends `format` with the table in place of "@". */
void odbc_append_on(GString *sql, const OdbcConnection *odbc, const char *format,
                    const Table *table);
bool odbc_execute_on(OdbcConnection *odbc, const char *format, const Table *table, GError **error);
/* Appends a column of the table, in one of its OdbcType's formats. */
void odbc_append_column(GString *sql, const OdbcConnection *odbc, const char *format,
                        const Table *table, unsigned column);
bool odbc_name_is_own(const char *name);

/* errors.c. Sets the error from the handle's diagnostics, and returns false. */
bool odbc_fail(OdbcConnection *odbc, SQLSMALLINT type, SQLHANDLE handle, GError **error);
/* For what a call on a statement has returned. A warning that a value was changed is a failure. */
bool odbc_check(OdbcConnection *odbc, SQLHSTMT statement, SQLRETURN code, GError **error);

/* watch.c. Cancels the statement between `enter` and `leave` if the connection's Stop comes. */
OdbcWatch *odbc_watch_new(const Connection *connection);
void odbc_watch_free(OdbcWatch *watch);
void odbc_watch_enter(OdbcWatch *watch, SQLHSTMT statement);
void odbc_watch_leave(OdbcWatch *watch);
#define ODBC_WATCHED(odbc, statement, call)                                                        \
    ({                                                                                             \
        odbc_watch_enter((odbc)->watch, statement);                                                \
        __auto_type answer = (call);                                                               \
        odbc_watch_leave((odbc)->watch);                                                           \
        answer;                                                                                    \
    })

/* parameters.c. `count` sets, one after another, each with a value for every column. */
typedef struct {
    const Column *const *columns;
    unsigned width;
    const Value *values;
    size_t count;
    bool listed; /* they go in one run of a statement that has a place for each, not as an array */
} OdbcParameters;

typedef struct OdbcBuffer OdbcBuffer;

/* What one statement's parameters are bound to. The driver may use it until the result is closed.
 * A zeroed one is empty. */
typedef struct {
    Arena arena;
    OdbcBuffer *buffers;
} OdbcBindings;

OdbcParameters odbc_text_parameters(const char *const *texts, Arena *arena);
bool odbc_bind(OdbcConnection *odbc, SQLHSTMT statement, OdbcParameters parameters,
               OdbcBindings *bindings, GError **error);
void odbc_bindings_clear(OdbcBindings *bindings);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OdbcBindings, odbc_bindings_clear)

/* statement.c */
SQLHSTMT odbc_statement_new(OdbcConnection *odbc, GError **error);
void odbc_statement_free(SQLHSTMT statement);
G_DEFINE_AUTO_CLEANUP_FREE_FUNC(SQLHSTMT, odbc_statement_free, NULL)
/* Runs `sql`, or with NULL what is prepared. */
bool odbc_statement_run(OdbcConnection *odbc, SQLHSTMT statement, const char *sql,
                        OdbcParameters parameters, OdbcBindings *bindings, GError **error);

/* cursor.c */
OdbcCursor *odbc_cursor_start(OdbcConnection *odbc, const char *sql, OdbcParameters parameters,
                              const OdbcField *fields, GError **error);
const char *odbc_cursor_name(const OdbcCursor *cursor, unsigned column);
OdbcForm odbc_cursor_form(const OdbcCursor *cursor, unsigned column);
/* The rows of a statement that has run, as odbc_select gives them. */
GPtrArray *odbc_collect(OdbcConnection *odbc, SQLHSTMT statement, GError **error);

/* types.c. Never NULL. */
const OdbcType *odbc_family(const OdbcDialect *dialect, const Column *column);
/* As odbc_describe, for one of ODBC's SQL types. */
void odbc_describe_standard(int type, Column *column);

/* standard.c: the catalog from ODBC's own functions, in the shapes of a dialect's queries. */
GPtrArray *odbc_standard_tables(OdbcConnection *odbc, GError **error);
bool odbc_standard_details(OdbcConnection *odbc, const Table *table, GPtrArray *columns,
                           GPtrArray *indexes, GPtrArray *keys, GError **error);

typedef struct {
    const char *name;
    int type;
    int64_t size;
    unsigned numbers; /* that its name takes */
    int scale;
} TypeInfo;
/* The types that a new column can have, the driver's first choice first. */
GArray *odbc_standard_types(OdbcConnection *odbc, GError **error);

/* catalog.c */
GPtrArray *odbc_list_tables(OdbcConnection *odbc, GError **error);
/* The flag in the table's row of that list. */
bool odbc_table_flag(const GPtrArray *list, const Table *table, unsigned flag);

/* read.c. Gives the sink the rows that meet `condition`, which may be NULL. */
bool odbc_read_where(OdbcConnection *odbc, const Table *table, const char *condition,
                     OdbcParameters parameters, RowSink *sink, GError **error);
/* The positions of the columns by which a large table is read in pages, or NULL. */
GArray *odbc_paging_key(const Table *table);

/* write.c. For OdbcConnection's `writers`. */
void odbc_writer_free(gpointer writer);
/* Runs a prepared statement for each set, and adds the rows that it touched to `touched`. */
bool odbc_write(OdbcConnection *odbc, const char *sql, OdbcParameters parameters, int64_t *touched,
                GError **error);
/* In a dialect with lists: how many of the first sets should go in one. */
size_t odbc_list_rows(const OdbcConnection *odbc, OdbcParameters parameters);
bool odbc_insert(OdbcConnection *odbc, const Table *table, const Value *rows, size_t count,
                 GError **error);
/* Appends "column = ?", with the column's own way to write a value. */
void odbc_append_comparison(GString *sql, const OdbcConnection *odbc, const Table *table,
                            unsigned column, const char *symbol);
