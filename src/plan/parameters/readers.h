/* The functions that the table names. Each reads what follows its keyword, up to any options. */
#pragma once

#include "plan/parameters/reader.h"

/* options.c: these set the field at the row's offset. A flag is set by the last of the row's
 * keywords and cleared by the others, and a duration's keyword ends in its unit. */
ParameterReader read_flag, read_text, read_number, read_port, read_duration, read_megabytes;
/* A flag of the Conduct. */
ParameterReader read_switch, read_truncates;
bool reader_fail_on_sync(const Reader *reader, GError **error);
/* Microseconds in the unit that the word ends in, or 0. */
int64_t keyword_unit(const char *word);

/* reader.c */
ParameterReader read_include, read_macro, read_macro_mark, read_listing;

/* tables.c */
ParameterReader read_table, read_map, read_exclusion, read_schema_exclusion, read_column_exclusion,
    read_filter, read_choice, read_container;

/* login.c */
ParameterReader read_database, read_user, read_password, read_alias, read_domain, read_variable;

/* secrets.c */
void reader_note_secret(Reader *reader, const char *secret);
/* Stars the passwords in some of the text of a file that has been read. */
void reader_hide_secrets(const Reader *reader, GString *text);

/* process.c */
ParameterReader read_name, read_trail, read_remote_host, read_output, read_task, read_definitions,
    read_report_count, read_schedule, read_moment, read_timed_sql, read_noop_rule;
/* Fails if a remote output has no RMTHOST. */
bool reader_check_outputs(const Reader *reader, GError **error);

/* errors.c */
ParameterReader read_error_rule, read_ddl, read_ddl_error, read_ddl_clause, read_ddl_test;

/* manager.c */
ParameterReader read_start_rule, read_purge_rule, read_access_rule, read_access;

#define APPEND_TO(array, type, ...)                                                                \
    (g_array_append_vals(array, &(type){__VA_ARGS__}, 1),                                          \
     &g_array_index(array, type, (array)->len - 1))
