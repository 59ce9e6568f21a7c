/* A way to write the values of one type, for the files of field.h. */
#pragma once

#include "engine/publish/field.h"

struct Encoding {
    const char *type, *name;
    /* False, perhaps with a part appended, if there is no such form for the value. */
    bool (*put)(GString *out, const JsonField *field, Value value);
};

#define ENCODING(...)                                                                              \
    ({                                                                                             \
        static const Encoding encoding = {__VA_ARGS__};                                            \
        &encoding;                                                                                 \
    })

/* False if the value is not UTF-8. `field` may be NULL. */
bool put_text(GString *out, const JsonField *field, Value value);
const Encoding *temporal_encoding(const Column *column, const Notation *notation);
