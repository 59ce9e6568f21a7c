/* MariaDB compresses single events and values with zlib; MySQL, whole transactions with zstd. */
#pragma once

#include "drivers/mysql/binlog/binlog.h"

/* Appends what MariaDB compressed into all of `packed`. False if that is malformed. */
bool binlog_inflate(Cursor packed, GString *out);

/* The events inside a payload event, unpacked one at a time. */
typedef struct Payload Payload;

Payload *payload_new(void);
void payload_free(Payload *payload);
/* It borrows `body`. */
bool payload_start(Payload *payload, Cursor body, GError **error);
/* Gives an event that is valid until the next call, or an empty cursor when there are no more. */
bool payload_next(Payload *payload, Cursor *event, GError **error);
