/* Stored decimals, dates, times and addresses, as text. The printers write at most
 * SCALAR_TEXT_LIMIT bytes at `out`, and return the end of what they wrote. */
#pragma once

#include "drivers/mysql/binlog/binlog.h"

enum {
    SCALAR_TEXT_LIMIT = 72,
    FRACTION_DIGITS = 6,
    DECIMAL_DIGITS_LIMIT = 65
};

/* Marks the cursor as overrun if the precision and scale are impossible. */
char *print_decimal(char *out, Cursor *stored, unsigned precision, unsigned scale);

/* MySQL packs a DATETIME or a signed TIME into an integer, whose low 24 bits are microseconds. */
int64_t read_datetime(Cursor *stored, unsigned digits);
int64_t read_timestamp(Cursor *stored, unsigned digits);
int64_t read_time(Cursor *stored, unsigned digits);
int64_t read_date(Cursor *stored);
/* The formats before MySQL 5.6. */
int64_t read_old_datetime(Cursor *stored);
int64_t read_old_timestamp(Cursor *stored);
int64_t read_old_time(Cursor *stored);

/* Unless `padded`, a fraction has no trailing zeros. */
char *print_date(char *out, int64_t packed);
char *print_datetime(char *out, int64_t packed, bool padded);
char *print_time(char *out, int64_t packed, bool padded);

/* MariaDB's own types. */
char *print_uuid(char *out, const uint8_t *bytes);
char *print_inet4(char *out, const uint8_t *bytes);
char *print_inet6(char *out, const uint8_t *bytes);

char *print_unsigned(char *out, uint64_t number);
