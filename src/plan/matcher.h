/* Finds the patterns that match a table without trying each: names that are spelt out are looked
 * up, so thousands of statements cost little more than one. */
#pragma once

#include "plan/pattern.h"

typedef struct Matcher Matcher;

Matcher *matcher_new(void);
void matcher_free(Matcher *matcher);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Matcher, matcher_free)

/* Borrows both. */
void matcher_add(Matcher *matcher, const Pattern *pattern, const void *item);
/* A new array of the items whose patterns match. */
GPtrArray *matcher_find(const Matcher *matcher, const Subject *schema, const Subject *name);
