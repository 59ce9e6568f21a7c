/* What the files of the MySQL target share. Statements are gathered into packets, and a thread
 * runs one packet while the next is written. */
#pragma once

#include "drivers/mysql/parts.h"
#include "drivers/mysql/types.h"

/* How a column's values are written and compared. */
typedef enum {
    FORM_NUMBER,
    FORM_BITS, /* BIT and YEAR, to which a number and its text mean different things */
    FORM_FLOAT,
    FORM_BYTES,
    FORM_TEXT,
    FORM_OTHER, /* read from text, and compared as its own type: dates, times, UUID, INET6 */
} Form;

typedef struct {
    const Column *column;
    const char *name; /* quoted */
    Form form;
    bool key;
    bool trims;       /* CHAR(n), which keeps no trailing spaces */
    bool error_value; /* an ENUM whose '' is no label, but what a lax session once stored */
    bool binary_json;
    bool large; /* TEXT, BLOB and their like */
} Field;

/* A table as statements need it. */
typedef struct {
    const Table *table;
    const char *name; /* quoted */
    char *insert;     /* up to and including VALUES */
    char *upsert;     /* what makes that an update; NULL if it could hit another row */
    unsigned count;
    Field fields[];
} Layout;

typedef enum {
    COUNT_NONE,
    COUNT_TOUCHED,    /* rows matched, deleted or inserted */
    COUNT_DUPLICATES, /* rows that an upsert found */
} Count;

typedef struct {
    GString *sql;
    GString *file;    /* what its LOAD DATA reads */
    GArray *cells;    /* the Values, row by row, that its one statement is bound to */
    GArray *expected; /* for each statement */
    GArray *keys;     /* in a load: the key Values of each row, to name one in an error */
    Arena arena;
} Packet;

typedef struct MyTarget {
    RowSink sink;
    MyConnection *my;
    GHashTable *layouts; /* by Table */

    Packet packets[2], *open, *sent;
    GThread *sender;
    size_t served; /* of the sent packet's file */
    GError *failure;
    size_t set, failed_set;
    bool guarded; /* statements check their own counts, so that COMMIT can follow at once */
    /* A statement's warnings can be read only if it ends its packet. Now each one does. */
    bool careful;

    /* The statement being written. */
    size_t start;
    unsigned error_values;
    bool in_variables; /* its large values were sent ahead */
    size_t rows;       /* of an INSERT or LOAD DATA */
    bool upserting;
    bool binding; /* rows that allow it go by bulk execution */

    const Layout *loading;
    const char *file_charset; /* of LOAD DATA; NULL while rows go by INSERT */
    bool load_is_chosen;
} MyTarget;

/* target.c */
MyTarget *my_target_of(Connection *connection, GError **error);
/* Fails if the table's engine has no transactions. */
bool my_require_rollback(MyConnection *my, const Table *table, GError **error);

/* packet.c. After a failure nothing is queued or running. */
void my_packets_init(MyTarget *target);
void my_packets_clear(MyTarget *target);
/* Returns the buffer to append the statement to. */
GString *my_statement_begin(MyTarget *target);
/* `layout` may be NULL if it writes no table. */
bool my_statement_end(MyTarget *target, const Layout *layout, Count count, uint64_t rows,
                      GError **error);
bool my_statement(MyTarget *target, const char *sql, GError **error);
/* Starts what is queued, if anything, so that the next statement begins a packet. */
bool my_send(MyTarget *target, GError **error);
/* Runs all that is queued, and waits for it. */
bool my_flush(MyTarget *target, GError **error);
/* Drops what is queued, after an error of the caller's own. Returns false. */
bool my_abandon(MyTarget *target);
/* The size to which a statement may grow by taking in more rows. */
size_t my_statement_budget(const MyTarget *target);

/* values.c */
const Layout *my_layout(MyTarget *target, const Table *table);
void my_layout_free(Layout *layout);
/* Without the spaces that a CHAR column drops. */
Value my_trimmed(const Field *field, Value value);
bool my_has_error_value(const Layout *layout, const Value *row);
/* The text that the server reads a set value from. It may point into `scratch`. */
Value my_field_text(const Field *field, Value value, GString *scratch);
void my_append_value(GString *sql, const Field *field, Value value);
/* For a value that will be stored. `column` is its position. */
void my_append_stored(MyTarget *target, const Layout *layout, unsigned column, Value value);
/* Appends a condition for the row's key, or with `present` for the columns that it has. */
void my_append_match(GString *sql, const Layout *layout, const Value *row, bool present);
/* Appends a condition for the twins of a keyless row, byte for byte. */
void my_append_twin_match(MyTarget *target, const Layout *layout, const Value *row);
/* At least the bytes that the row takes in a statement; 0 for NULL. */
size_t my_row_cost(const Layout *layout, const Value *row);
/* Refuses a NULL that the server would replace without a warning. */
bool my_check_nulls(const Layout *layout, const Value *row, GError **error);
/* Sends the large values of a change ahead, in pieces, if they might not fit in its statement.
 * Call my_release_values after that statement. */
bool my_send_values(MyTarget *target, const Layout *layout, const Value *before, const Value *after,
                    GError **error);
bool my_release_values(MyTarget *target, const Layout *layout, GError **error);

/* load.c */
/* Adds a row to the INSERT being written, or starts one. End the last with my_insert_end. */
bool my_insert_row(MyTarget *target, const Layout *layout, const Value *row, GError **error);
bool my_insert_end(MyTarget *target, const Layout *layout, GError **error);
RowSink *my_load_begin(Connection *connection, const Table *table, bool whole, bool native,
                       GError **error);
bool my_load_end(Connection *connection, GError **error);

/* bulk.c */
bool my_can_bind(const MyConnection *my);
/* Runs the packet's statement for each row of its cells. The session has the outcome. */
bool my_execute_bound(MYSQL_STMT *statement, const Layout *layout, Packet *packet);

/* apply.c */
bool my_apply(Connection *connection, const ChangeSet *sets, size_t count, CommitMode mode,
              size_t *failed, GError **error);

/* keyless.c */
bool my_delete_keyless(MyTarget *target, const Layout *layout, ChangeSet set, GError **error);

/* check.c */
bool my_check_target(Connection *connection, const Intent *intent, Report *report, GError **error);

/* accepts.c */
const char *my_accepts(const Column *source, const Column *target);

/* fit.c */
ValueCheck my_value_check(const Column *source, const Column *target);
