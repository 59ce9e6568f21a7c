/* Text for people: colour, numbers, tables, and a live area at the foot of a terminal. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/log.h"

typedef enum {
    STYLE_PLAIN = 0,
    STYLE_BOLD = 1,
    STYLE_RED = 31,
    STYLE_GREEN = 32,
    STYLE_YELLOW = 33,
} Style;

bool output_is_terminal(FILE *stream);
/* Prints the text, made printable, in that style if the stream takes colour. */
void output_styled(FILE *stream, Style style, const char *format, ...) G_GNUC_PRINTF(3, 4);

typedef enum {
    LOG_AS_TEXT, /* above the live area */
    LOG_AS_JSON, /* an object a line; standard error then counts as no terminal */
} LogFormat;

/* Decides how messages go to standard error. */
void output_set_log_format(LogFormat format);
/* Replaces the live area on standard error with these lines, cut to the terminal's width. */
void output_live(const char *lines);

typedef struct {
    char text[48];
} Short;

Short short_count(uint64_t number);                     /* 1,234,567 */
Short short_counted(uint64_t number, const char *noun); /* 1 row, 1,234 rows */
Short short_size(uint64_t bytes);                       /* 12.3 MB */
Short short_duration(double seconds);                   /* 0.4 s, 3 min 20 s, 5 h 2 min */
Short short_since(gint64 monotonic_time);

/* Rows of cells, printed to standard output with columns lined up. The first row is the heading. */
GPtrArray *grid_new(void);
void grid_add(GPtrArray *grid, const char *first, ...) G_GNUC_NULL_TERMINATED;
/* The first `left` columns are flush left, and the rest flush right. */
void grid_print(const GPtrArray *grid, unsigned left);

/* Prints and frees the document. */
void output_json(json_t *document, bool one_line);
