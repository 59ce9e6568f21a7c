/* The option file is read here, since the client library would let it override the URL and the
 * session's own settings. */
#include "drivers/mysql/session/address.h"

#include <mysql.h>
#include <string.h>
#include <unistd.h>

#include "base/strings.h"

#define URL_FORM "mysql://USER@HOST:PORT/DATABASE"
#define OUR_GROUPS "^\\[\\s*(client|lockstep)\\s*\\]"
#define VERIFY_SWITCH "ssl-verify-server-cert" /* MariaDB's clients have this for ssl-mode */

static const char *const url_options[] = {"socket",  "ssl-mode",          "ssl-ca", "ssl-cert",
                                          "ssl-key", "server-public-key", NULL};
static const char *const tls_modes[] = {"DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA",
                                        "VERIFY_IDENTITY"};

static char *option_name(const char *text)
{
    char *name = g_strdelimit(g_strstrip(g_ascii_strdown(text, -1)), "_", '-');
    if (g_str_has_prefix(name, "loose-"))
        memmove(name, name + strlen("loose-"), strlen(name) - strlen("loose-") + 1);
    if (strcmp(name, "server-public-key-path") == 0)
        name[strlen("server-public-key")] = '\0';
    return name;
}

/* Without its comment, quotes and escapes. */
static char *option_value(char *text)
{
    static const char letters[] = "btnrs\\\"'", characters[] = "\b\t\n\r \\\"'";
    char quote = '\0';
    if (*g_strstrip(text) == '"' || *text == '\'')
        quote = *text++;
    else
        text[strcspn(text, "#")] = '\0';
    GString *value = g_string_new(NULL);
    for (g_strchomp(text); *text && *text != quote; text++) {
        const char *letter = *text == '\\' && text[1] ? strchr(letters, text[1]) : NULL;
        g_string_append_c(value, *(letter ? &characters[letter - letters] : text));
        text += letter != NULL;
    }
    return g_string_free(value, FALSE);
}

static void read_option_file(GHashTable *options)
{
    g_autofree char *path = g_build_filename(g_get_home_dir(), ".my.cnf", NULL), *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return;
    g_auto(GStrv) lines =
        g_strsplit(text + (g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0), "\n", -1);
    bool ours = false;
    for (char **line = lines; *line; line++) {
        g_strstrip(*line);
        char *value = *line + strcspn(*line, "=#");
        if (**line == '[') {
            ours = text_matches(OUR_GROUPS, *line, G_REGEX_CASELESS);
        } else if (ours) {
            bool given = *value == '=';
            *value = '\0';
            g_autofree char *name = option_name(*line);
            if (given || strcmp(name, VERIFY_SWITCH) == 0)
                g_hash_table_insert(options, g_strdup(name),
                                    given ? option_value(value + 1) : g_strdup("on"));
        }
    }
}

static void set_option(GHashTable *options, const char *name, const char *value)
{
    if (value && *value)
        g_hash_table_insert(options, g_strdup(name), g_strdup(value));
}

static bool read_query(const char *query, GHashTable *options, GError **error)
{
    g_auto(GStrv) parameters = g_strsplit(query ?: "", "&", -1);
    for (char **parameter = parameters; *parameter; parameter++) {
        g_auto(GStrv) parts = g_strsplit(*parameter, "=", 2);
        g_autofree char *name = option_name(parts[0] ?: "");
        if (!g_strv_contains(url_options, name)) {
            g_autofree char *known = g_strjoinv(", ", (char **)url_options);
            error_set(error, ERROR_USAGE, "the URL has an unknown option \"%s\"", name);
            return error_hint(error, "the options are %s", known);
        }
        g_autofree char *value = g_uri_unescape_string(parts[1], NULL);
        if (!value || !*value)
            return error_set(error, ERROR_USAGE, "the URL's option %s has no value", name);
        set_option(options, name, value);
    }
    return true;
}

static bool read_url(const char *url, GHashTable *options, char **database, GError **error)
{
    g_autofree char *user = NULL, *host = NULL, *path = NULL, *query = NULL, *fragment = NULL;
    int port;
    if (!g_uri_split(url, G_URI_FLAGS_ENCODED_QUERY, NULL, &user, &host, &port, &path, &query,
                     &fragment, NULL) ||
        fragment || !*path || !path[1]) {
        error_set(error, ERROR_USAGE, "the URL %s",
                  path && !fragment ? "names no database" : "is malformed");
        return error_hint(error, "write " URL_FORM);
    }
    *database = g_strdup(path + 1);
    set_option(options, "user", user);
    set_option(options, "host", host);
    if (port > 0)
        g_hash_table_insert(options, g_strdup("port"), g_strdup_printf("%d", port));

    /* As for the mysql client, plain "localhost" means the server's socket. One that the option
     * file names holds even while its server is down, or another server might answer on the port.
     */
    const char *socket = g_hash_table_lookup(options, "socket")
                             ?: g_file_test(MARIADB_UNIX_ADDR, G_FILE_TEST_EXISTS)
                                ? MARIADB_UNIX_ADDR
                                : NULL;
    bool local = strcmp(g_hash_table_lookup(options, "host") ?: "localhost", "localhost") == 0;
    if (local && port <= 0)
        set_option(options, "socket", socket);
    else
        g_hash_table_remove(options, "socket");
    return read_query(query, options, error);
}

static bool choose_tls(GHashTable *options, MyAddress *address, GError **error)
{
    const char *name = g_hash_table_lookup(options, "ssl-mode");
    bool verifies = !text_matches(
        "^(0|off|false)$", g_hash_table_lookup(options, VERIFY_SWITCH) ?: "0", G_REGEX_CASELESS);
    address->tls = verifies ? TLS_VERIFY_IDENTITY : address->ssl_ca ? TLS_VERIFY_CA : TLS_PREFERRED;
    if (!name)
        return true;
    g_autofree char *mode = g_strdelimit(g_ascii_strup(name, -1), "-", '_');
    for (address->tls = 0; strcmp(mode, tls_modes[address->tls]) != 0; address->tls++) {
        if (address->tls == TLS_VERIFY_IDENTITY) {
            error_set(error, ERROR_USAGE, "there is no ssl-mode \"%s\"", name);
            return error_hint(error,
                              "use DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY");
        }
    }
    if (address->tls != TLS_VERIFY_CA || address->ssl_ca)
        return true;
    error_set(error, ERROR_USAGE, "ssl-mode=VERIFY_CA needs the authority's certificate");
    return error_hint(error, "add ssl-ca=FILE to the URL");
}

bool my_address_parse(const Endpoint *endpoint, MyAddress *address, GError **error)
{
    g_autoptr(GHashTable) options = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    set_option(options, "password", g_getenv("MYSQL_PWD"));
    read_option_file(options);
    if (!read_url(endpoint->url, options, &address->database, error))
        return false;
    address->user = g_strdup(g_hash_table_lookup(options, "user"));
    address->password = g_strdup(endpoint->password ?: g_hash_table_lookup(options, "password"));
    address->socket = g_strdup(g_hash_table_lookup(options, "socket"));
    if (!address->socket)
        address->host = g_strdup(g_hash_table_lookup(options, "host") ?: "localhost");
    const char *port = g_hash_table_lookup(options, "port") ?: "3306";
    guint64 number = 0;
    if (!g_ascii_string_to_unsigned(port, 10, 0, G_MAXUINT16, &number, NULL))
        return error_set(error, ERROR_USAGE,
                         "~/.my.cnf gives the port as \"%s\", which is no number up to 65535",
                         port);
    address->port = number;
    address->ssl_ca = g_strdup(g_hash_table_lookup(options, "ssl-ca"));
    address->ssl_cert = g_strdup(g_hash_table_lookup(options, "ssl-cert"));
    address->ssl_key = g_strdup(g_hash_table_lookup(options, "ssl-key"));
    address->server_public_key = g_strdup(g_hash_table_lookup(options, "server-public-key"));
    const char *files[] = {address->ssl_ca, address->ssl_cert, address->ssl_key,
                           address->server_public_key};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        if (files[i] && access(files[i], R_OK) != 0)
            return error_set_errno(error, "cannot read %s", files[i]);
    return choose_tls(options, address, error);
}

void my_address_clear(MyAddress *address)
{
    char *texts[] = {address->user,     address->password, address->host,
                     address->socket,   address->database, address->ssl_ca,
                     address->ssl_cert, address->ssl_key,  address->server_public_key};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
}
