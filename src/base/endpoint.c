#include "base/endpoint.h"

#include <string.h>

#include "base/attributes.h"
#include "base/strings.h"

static bool fail_on_password(GError **error)
{
    error_set(error, ERROR_USAGE, "cannot tell where the password in the URL ends");
    return error_hint(error, "in a URL's password or database name, write @ as %%40, / as %%2F, "
                             "? as %%3F and %% as %%25");
}

static bool take_secret(const char *start, const char *end, char **secret, GError **error)
{
    g_free(*secret);
    *secret = g_uri_unescape_segment(start, end, NULL);
    return *secret || fail_on_password(error);
}

/* A stored URL must find its files from any folder. */
static void append_value(GString *url, const char *key, const char *value)
{
    static const char *const files[] = {"sslrootcert",
                                        "sslcert",
                                        "sslkey",
                                        "sslcrl",
                                        "sslcrldir",
                                        "passfile",
                                        "ssl-ca",
                                        "ssl-cert",
                                        "ssl-key",
                                        "server-public-key",
                                        "config",
                                        "ssl.ca.location",
                                        "ssl.certificate.location",
                                        "ssl.key.location",
                                        "ssl.keystore.location",
                                        "ssl.crl.location",
                                        NULL};
    g_autofree char *path = g_uri_unescape_string(value, NULL);
    if (g_strv_contains(files, key) && path && *path && *path != '/' && !strchr(path, ':') &&
        strcmp(path, "system") != 0 && strcmp(path, "probe") != 0) {
        g_autofree char *folder = g_get_current_dir();
        g_string_append_uri_escaped(url, folder, "/", FALSE);
        g_string_append_c(url, '/');
    }
    g_string_append(url, value);
}

static bool matches(const char *pattern, const char *key)
{
    return text_matches(pattern, key, G_REGEX_CASELESS | G_REGEX_RAW);
}

/* Copies the query's parameters to `url`, except for the secret ones. */
static bool take_query(Endpoint *endpoint, const char *query, GString *url, GError **error)
{
    g_auto(GStrv) parameters = g_strsplit(query, "&", -1);
    char separator = '?';
    for (char **parameter = parameters; *parameter; parameter++) {
        const char *equals = strchr(*parameter, '=');
        g_autofree char *key = g_uri_unescape_segment(*parameter, equals, NULL);
        if (!key || (**parameter && (!equals || strchr(key, '@'))))
            return fail_on_password(error);
        char **secret = matches("^(sasl\\.)?password$", key)        ? &endpoint->password
                        : matches("^ssl(\\.key\\.)?password$", key) ? &endpoint->key_password
                                                                    : NULL;
        if (!secret &&
            matches("^(ssl|sasl)\\..*(password|secret|passphrase|key\\.pem|\\.config)$", key)) {
            error_set(error, ERROR_USAGE, "%s is a secret, and a URL is stored and shown", key);
            return error_hint(error,
                              "put it in a file of settings, and name that with config=FILE");
        }
        if (secret && !take_secret(equals + 1, NULL, secret, error))
            return false;
        if (!secret && **parameter) {
            g_string_append_printf(url, "%c%.*s=", separator, (int)(equals - *parameter),
                                   *parameter);
            append_value(url, key, equals + 1);
            separator = '&';
        }
    }
    return true;
}

static bool parse_server(Endpoint *endpoint, const char *authority, GError **error)
{
    g_autoptr(GString) url = g_string_new(NULL);
    g_string_printf(url, "%s://", endpoint->scheme);
    const char *path = authority + strcspn(authority, "/?");
    const char *query = path + strcspn(path, "?");
    if (memchr(path, '@', query - path))
        return fail_on_password(error);

    const char *at = memrchr(authority, '@', path - authority);
    /* In "user:pass?word@host", what looks like a port is the start of a password. */
    g_autofree char *hosts = g_strndup(at ?: authority, path - (at ?: authority));
    if (strchr(query, '@') && text_matches(":(?!\\d*(,|$))[^\\]]*$", hosts, 0))
        return fail_on_password(error);
    const char *colon = at ? memchr(authority, ':', at - authority) : NULL;
    if (colon && !take_secret(colon + 1, at, &endpoint->password, error))
        return false;
    if (colon)
        g_string_append_len(url, authority, colon - authority);
    const char *rest = colon ? at : authority;
    g_string_append_len(url, rest, query - rest);
    if (*query && !take_query(endpoint, query + 1, url, error))
        return false;
    endpoint->url = g_strdup(url->str);
    return true;
}

static bool parse_file(Endpoint *endpoint, const char *path, GError **error)
{
    if (g_str_has_prefix(path, "//"))
        path += 2;
    if (!*path || strcmp(path, ":memory:") == 0)
        return error_set(error, ERROR_USAGE, "sqlite: needs a file name, as in sqlite:shop.db");
    /* The shell leaves a tilde alone after the colon. */
    bool in_home = g_str_has_prefix(path, "~/");
    g_autofree char *absolute =
        g_canonicalize_filename(in_home ? path + 2 : path, in_home ? g_get_home_dir() : NULL);
    endpoint->url = g_strconcat("sqlite:", absolute, NULL);
    return true;
}

/* A word alone is the name of a data source. */
static bool parse_odbc(Endpoint *endpoint, const char *text, GError **error)
{
    g_autofree char *named = matches("^[\\w .-]+$", text) ? g_strconcat("DSN=", text, NULL) : NULL;
    g_autoptr(GArray) attributes = strpbrk(text, "\r\n") ? NULL : attributes_parse(named ?: text);
    g_autoptr(GString) url = g_string_new(NULL);
    for (unsigned i = 0; attributes && i < attributes->len; i++) {
        const Attribute *attribute = &g_array_index(attributes, Attribute, i);
        if (matches("^(pwd|password)$", attribute->key)) {
            g_free(endpoint->password);
            endpoint->password = g_strdup(attribute->value);
        } else if (matches("(pwd|password|secret|token) *=", attribute->written)) {
            error_set(error, ERROR_USAGE, "the connection string holds a secret other than PWD");
            return error_hint(error, "put it into a data source in odbc.ini, and write odbc:NAME");
        } else {
            g_string_append_printf(url, "%s%s", url->len ? ";" : "odbc:", attribute->written);
        }
    }
    if (!url->len ||
        (!attributes_find(attributes, "DSN") && !attributes_find(attributes, "DRIVER") &&
         !attributes_find(attributes, "FILEDSN"))) {
        error_set(error, ERROR_USAGE, "odbc: needs a connection string with a DSN or a Driver");
        return error_hint(error, "write 'odbc:DSN=NAME;UID=USER;PWD=PASSWORD' in quotes, with "
                                 "braces around a value that holds a semicolon");
    }
    endpoint->url = g_strdup(url->str);
    return true;
}

Endpoint *endpoint_parse(const char *text, GError **error)
{
    g_autoptr(Endpoint) endpoint = g_new0(Endpoint, 1);
    endpoint->scheme = g_strdup(g_uri_peek_scheme(text));
    const char *rest = endpoint->scheme ? strchr(text, ':') + 1 : "";
    bool ok = false;
    if (g_strcmp0(endpoint->scheme, "sqlite") == 0) {
        ok = parse_file(endpoint, rest, error);
    } else if (g_strcmp0(endpoint->scheme, "odbc") == 0) {
        ok = parse_odbc(endpoint, rest, error);
    } else if (g_str_has_prefix(rest, "//")) {
        ok = parse_server(endpoint, rest + 2, error);
    } else {
        error_set(error, ERROR_USAGE, "not a database URL");
        error_hint(error, "write postgres://USER@HOST:PORT/DATABASE or sqlite:PATH");
    }
    return ok ? g_steal_pointer(&endpoint) : NULL;
}

bool endpoint_is_likely(const char *text)
{
    return strstr(text, "://") || !g_ascii_strncasecmp(text, "odbc:", strlen("odbc:"));
}

bool text_is_url(const char *text)
{
    return g_uri_peek_scheme(text) && g_str_has_prefix(strchr(text, ':'), "://");
}

Endpoint *endpoint_parse_public(const char *text, GError **error)
{
    g_autoptr(Endpoint) endpoint = endpoint_parse(text, error);
    if (!endpoint || (!endpoint->password && !endpoint->key_password))
        return g_steal_pointer(&endpoint);
    error_set(error, ERROR_USAGE, "a trail's name is stored and shown, so it may have no password");
    error_hint(error, "put it in a file of settings, and name that with config=FILE");
    return NULL;
}

bool text_is_public(const char *text, GError **error)
{
    g_autoptr(Endpoint) endpoint = text_is_url(text) ? endpoint_parse_public(text, error) : NULL;
    return endpoint || !text_is_url(text);
}

Endpoint *endpoint_copy(const Endpoint *endpoint)
{
    Endpoint *copy = g_new(Endpoint, 1);
    *copy = (Endpoint){g_strdup(endpoint->scheme), g_strdup(endpoint->url),
                       g_strdup(endpoint->password), g_strdup(endpoint->key_password)};
    return copy;
}

void endpoint_free(Endpoint *endpoint)
{
    if (!endpoint)
        return;
    g_free(endpoint->scheme);
    g_free(endpoint->url);
    g_free(endpoint->password);
    g_free(endpoint->key_password);
    g_free(endpoint);
}

const char *endpoint_path(const Endpoint *endpoint)
{
    return endpoint->url + strlen(endpoint->scheme) + 1;
}
