/* csv_exp has the command line of Dbvisit's tool of that name, whose short options and -xc are
 * foreign to the other commands. */
#pragma once

#include "base/error.h"

typedef struct {
    int mode; /* the option that says what to export */
    GPtrArray *schemas, *tables, *columns;
    const char *argument; /* of -l, -f or --sql */
    const char *login, *home, *loader, *null_as;
    guint64 scn;
    bool no_header, crlf, help, version;
} Request;

extern const char request_help[];

/* `words` begin with the command's name. The caller has made the three lists. */
bool request_read(char **words, Request *request, GError **error);
/* Fails with ERROR_USAGE if something is lacking, or the options do not go together. */
bool request_check(const Request *request, GError **error);
bool request_is_query(const Request *request);
