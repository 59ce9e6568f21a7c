/* A misfit is a stored value that is not of its column's kind: text in SQLite's integer column,
 * say. It equals only another misfit with the same content. */
#pragma once

#include "model/value.h"

/* Wraps a set value whose own kind is `kind`. */
Value misfit_wrap(Arena *arena, ValueKind kind, Value value);
/* If *value is a misfit, replaces it and *kind with what it holds. */
void misfit_unwrap(ValueKind *kind, Value *value);
