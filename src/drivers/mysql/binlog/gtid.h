/* Sets of global transaction ids: an array of GtidRange. */
#pragma once

#include "drivers/mysql/binlog/binlog.h"

enum {
    GTID_UUID_SIZE = 16,
    GTID_TAG_LIMIT = 32
};

/* On MySQL, the transactions `first` to `last` of a server and tag. MariaDB keeps only each
 * domain's latest: `uuid` starts with the domain, `first` is the server and `last` the number. */
typedef struct {
    struct {
        uint8_t uuid[GTID_UUID_SIZE];
        char tag[GTID_TAG_LIMIT + 1]; /* padded with NUL */
    } origin;
    uint64_t first, last;
} GtidRange;

GArray *gtids_new(void);
void gtids_add(GArray *set, const GtidRange *range, bool mariadb);
bool gtids_contain(const GArray *set, const GtidRange *range, bool mariadb);
/* Adds a set as the server prints it. */
bool gtids_parse(GArray *set, const char *text, bool mariadb, GError **error);

/* Our own form, for restart tokens. */
void gtids_save(const GArray *set, GString *out);
void gtids_load(GArray *set, Cursor *saved);

/* As COM_BINLOG_DUMP_GTID and MariaDB's @slave_connect_state take them. */
void gtids_append_for_mysql(const GArray *set, GString *out);
void gtids_append_for_mariadb(const GArray *set, GString *out);

/* What the first event of a group says about it. */
typedef struct {
    GtidRange id;
    bool anonymous;
    bool open;      /* it stands for BEGIN too */
    bool xa;        /* it stands for XA START */
    bool tentative; /* it only starts or rolls back an ALTER that MariaDB logs in two phases */
    int64_t time;   /* of the commit, in microseconds; 0 if the event does not say */
} GtidEvent;

bool gtid_event_read(BinlogEventType type, uint32_t server, Cursor body, GtidEvent *event);
