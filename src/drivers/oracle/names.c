#include "drivers/oracle/names.h"

#include "model/convert.h"

static bool lacks(const char *name, GAsciiType letters)
{
    for (; *name; name++)
        if (g_ascii_table[(guchar)*name] & letters)
            return false;
    return true;
}

const char *oracle_shown(const char *stored, bool *verbatim)
{
    bool folds = lacks(stored, G_ASCII_LOWER);
    g_autofree char *lower = folds ? g_ascii_strdown(stored, -1) : NULL;
    if (verbatim)
        *verbatim = !folds && lacks(stored, G_ASCII_UPPER);
    return intern(lower ?: stored);
}

const char *oracle_stored(const char *shown)
{
    g_autofree char *upper = lacks(shown, G_ASCII_UPPER) ? g_ascii_strup(shown, -1) : NULL;
    return intern(upper ?: shown);
}

const char *oracle_stored_schema(const Table *table)
{
    return table->verbatim_schema || !table->schema ? table->schema : oracle_stored(table->schema);
}

const char *oracle_stored_table(const Table *table)
{
    return table->verbatim ? table->name : oracle_stored(table->name);
}

const char *oracle_stored_column(const Column *column)
{
    return column->verbatim ? column->name : oracle_stored(column->name);
}

static const char *enclose(const char *text, char mark)
{
    g_autofree char *sql = text_enclosed(text, mark);
    return intern(sql);
}

/* No name can hold a double quote, and Oracle refuses the doubled one. */
const char *oracle_quote_stored(const char *stored)
{
    return enclose(stored, '"');
}

const char *oracle_quote_name(const char *shown)
{
    return oracle_quote_stored(oracle_stored(shown));
}

const char *oracle_quote_table(const Table *table)
{
    const char *name = oracle_quote_stored(oracle_stored_table(table));
    return table->schema ? spell("%s.%s", oracle_quote_stored(oracle_stored_schema(table)), name)
                         : name;
}

const char *oracle_quote_text(const char *text)
{
    return enclose(text, '\'');
}
