/* The parameters that can hold secrets. */
#include "base/endpoint.h"
#include "plan/parameters/readers.h"

enum {
    VARIABLE_LIMIT = 1000
};

static bool is_url(const char *text)
{
    return text_matches("^([a-z][a-z0-9+.-]*://|sqlite:|odbc:)", text,
                        G_REGEX_CASELESS | G_REGEX_RAW);
}

bool read_database(Reader *reader, GError **error)
{
    Lexer *lexer = reader->lexer;
    Group *group = reader->group;
    Login *login = &reader->settings->login;
    const char *word = lexer_peek(lexer) ?: "";
    if (keyword_place("USERID USERIDALIAS LIBFILE", word) >= 0)
        return true;
    if (!reader_take_once(reader, "a database", &login->database, error))
        return false;
    group->database = g_strdup(login->database);
    group->database_path = intern(lexer->path);
    group->database_line = lexer->line;
    group->database_word = intern(word);
    if (reader->kind == FILE_GLOBALS && !is_url(login->database))
        return reader_fail_on_missing(reader, "a URL, such as postgres://HOST/NAME", error);
    g_autoptr(GError) cause = NULL;
    g_autoptr(Endpoint) endpoint = is_url(login->database) && !reader->for_sync
                                       ? endpoint_parse(login->database, &cause)
                                       : NULL;
    if (endpoint && endpoint->password)
        reader_note_secret(reader, endpoint->password);
    return !cause || error_set(error, ERROR_FAILED, "%s", cause->message);
}

bool read_user(Reader *reader, GError **error)
{
    Login *login = &reader->settings->login;
    if (login->alias)
        return error_set(error, ERROR_FAILED, "the file gives both USERIDALIAS and USERID");
    if (!reader_take_once(reader, "a user", &login->user, error))
        return false;
    const char *slash = login->user + strcspn(login->user, "/@");
    g_autofree char *password =
        *slash == '/' ? g_strndup(slash + 1, strcspn(slash + 1, "@")) : NULL;
    reader_note_secret(reader, password ?: "");
    const char *place = strchr(login->user, '@');
    if (place && !is_url(place + 1))
        reader_notice(reader, "what follows the @ of USERID counts only on Oracle: the database is "
                              "that of SOURCEDB, TARGETDB or GLOBALS");
    return true;
}

bool read_password(Reader *reader, GError **error)
{
    Login *login = &reader->settings->login;
    reader_note_secret(reader, lexer_peek(reader->lexer) ?: "");
    return reader_take_once(reader, "a password", &login->password, error);
}

bool read_alias(Reader *reader, GError **error)
{
    Login *login = &reader->settings->login;
    if (login->user)
        return error_set(error, ERROR_FAILED, "the file gives both USERID and USERIDALIAS");
    if (!reader_take_once(reader, "an alias", &login->alias, error))
        return false;
    reader->group->alias = g_strdup(login->alias);
    return true;
}

bool read_domain(Reader *reader, GError **error)
{
    Login *login = &reader->settings->login;
    return reader_take_once(reader, "a domain", &login->domain, error) &&
           (!reader->for_sync || g_ascii_strcasecmp(login->domain, "OracleGoldenGate") == 0 ||
            error_set(error, ERROR_FAILED, "the only DOMAIN is the default, OracleGoldenGate"));
}

bool read_variable(Reader *reader, GError **error)
{
    bool sets = *reader->keyword == 'S';
    g_autofree char *text = lexer_take_rest(reader->lexer);
    bool bracketed = *text == '(' && g_str_has_suffix(text, ")");
    if (bracketed)
        text[strlen(text) - 1] = '\0';
    g_auto(GStrv) sides = g_strsplit(text + bracketed, "=", 2);
    g_autofree char *name = *sides ? token_value(g_strstrip(sides[0])) : NULL;
    g_autofree char *value = *sides && sides[1] ? token_value(g_strstrip(sides[1])) : NULL;
    if (!name || !*name || name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")] ||
        (sets ? !value : !!sides[1]))
        return reader_fail_on_missing(
            reader, sets ? "one name and its value, in straight quotes or none" : "one name",
            error);
    if (++reader->variables > VARIABLE_LIMIT)
        return error_set(error, ERROR_FAILED, "a file is limited to %d variables", VARIABLE_LIMIT);
    bool secret = text_matches("PASS|PWD|SECRET|TOKEN", name, G_REGEX_CASELESS);
    if (secret && !sets) {
        reader_notice(reader, "GETENV does not print %s, which may hold a password", name);
        return true;
    }
    if (secret)
        reader_note_secret(reader, sides[1]);
    if (sets && text_matches("^(ORACLE_|ORA_|NLS_|TNS_|TWO_TASK$)", name, G_REGEX_CASELESS))
        reader_notice(reader, "SETENV %s has no effect on a database other than Oracle", name);
    g_array_append_vals(reader->settings->variables, &(Variable){intern(name), intern(value)}, 1);
    return true;
}
