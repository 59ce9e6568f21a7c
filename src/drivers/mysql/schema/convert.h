/* What convert.c and convert_types.c offer each other. */
#pragma once

#include "drivers/mysql/schema/schema.h"
#include "model/convert.h"

enum {
    MY_KEY_BYTES = 3072,
    MY_KEY_COLUMNS = 16,
    MY_CHARACTER_BYTES = 4,
};

/* As in Dialect. */
void my_choose_types(const Table *table, const char **types);
bool my_describe_type(Column *column);

/* These take a column of the target. */
bool my_is_string(const Column *column);
unsigned my_character_bytes(const Column *column);
/* The most bytes that a value takes in an index, or more than MY_KEY_BYTES. */
unsigned my_key_width(const Column *column);
/* The most bytes that each string may have if these columns are to share one index entry. */
unsigned my_key_share(const Column *const *columns, unsigned count);
/* The most bytes that InnoDB keeps for it in a row's own page. */
unsigned my_page_width(const Column *column);
#define MY_PAGE_BYTES 8000U

/* False for text with a character that MySQL's own catalog cannot hold. */
bool my_fits_catalog(const char *text);
