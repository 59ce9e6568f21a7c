#include "service/login.h"

#include <string.h>

#include "base/attributes.h"
#include "service/credentials.h"

#define URL_START "(?:[a-z][a-z0-9+.-]*://|sqlite:|odbc:)"

/* The groups that a pattern captures, from 1; "" for one that took no part. NULL without a match.
 */
static GStrv capture(const char *pattern, const char *text, unsigned count)
{
    g_autoptr(GRegex) regex =
        g_regex_new(pattern, G_REGEX_CASELESS | G_REGEX_DOTALL | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(regex, text, 0, &match))
        return NULL;
    GStrv groups = g_new0(char *, count + 2);
    for (unsigned i = 0; i <= count; i++)
        groups[i] = g_match_info_fetch(match, (int)i) ?: g_strdup("");
    return groups;
}

enum {
    USER = 1,
    HOST,
    PATH,
    QUERY
};

static GStrv split_url(const Endpoint *endpoint)
{
    return capture("^[^:]*://(?:([^/?]*)@)?([^/?]*)/?([^?]*)[?]?(.*)", endpoint->url, QUERY);
}

static void replace(char **part, const char *text, const char *allowed)
{
    if (!*text)
        return;
    g_free(*part);
    *part = g_uri_escape_string(text, allowed, FALSE);
}

static void set_odbc_user(Endpoint *endpoint, const char *user)
{
    g_autoptr(GArray) attributes = attributes_parse(endpoint_path(endpoint));
    const Attribute *old = attributes ? attributes_find(attributes, "UID") : NULL;
    if (!attributes || (old && strcmp(old->value, user) == 0))
        return;
    GString *url = g_string_new("odbc:");
    for (unsigned i = 0; i < attributes->len; i++)
        if (&g_array_index(attributes, Attribute, i) != old)
            g_string_append_printf(url, "%s;", g_array_index(attributes, Attribute, i).written);
    g_autoptr(GString) value = g_string_new(user);
    g_string_replace(value, "}", "}}", 0);
    g_string_append_printf(url, strpbrk(user, ";{} ") ? "UID={%s}" : "UID=%s", value->str);
    g_free(endpoint->url);
    endpoint->url = g_string_free(url, FALSE);
    g_clear_pointer(&endpoint->password, g_free);
}

/* A stored password serves only its own user on its own server. */
static Endpoint *amend(const Endpoint *base, const char *user, const char *host, const char *name)
{
    Endpoint *endpoint = endpoint_copy(base);
    g_auto(GStrv) parts = split_url(base), before = split_url(base);
    if (*user && strcmp(base->scheme, "odbc") == 0)
        set_odbc_user(endpoint, user);
    if (!parts)
        return endpoint;
    replace(&parts[USER], user, NULL);
    replace(&parts[HOST], host, ":[]");
    replace(&parts[PATH], name, NULL);
    bool moved = strcmp(parts[HOST], before[HOST]) != 0;
    if (moved || strcmp(parts[USER], before[USER]) != 0)
        g_clear_pointer(&endpoint->password, g_free);
    GString *url = g_string_new(NULL);
    g_string_printf(url, "%s://%s%s%s/%s", base->scheme, parts[USER], *parts[USER] ? "@" : "",
                    parts[HOST], parts[PATH]);
    g_auto(GStrv) options = g_strsplit(parts[QUERY], "&", -1);
    for (char **option = options; *option; option++)
        if (!(*user && g_str_has_prefix(*option, "user=")) &&
            !(*name && g_str_has_prefix(*option, "dbname=")) &&
            !(moved && text_matches("^(host|hostaddr|port|socket)=", *option, 0)))
            g_string_append_printf(url, "%c%s", strchr(url->str, '?') ? '&' : '?', *option);
    g_free(endpoint->url);
    endpoint->url = g_string_free(url, FALSE);
    return endpoint;
}

static bool is_url(const char *text)
{
    return text_matches("^" URL_START, text, G_REGEX_CASELESS | G_REGEX_RAW);
}

/* USER[/PASSWORD][@DATABASE]. A password may hold @, so DATABASE follows the last, unless it is a
 * URL. */
static GStrv split_login(const char *text, GError **error)
{
    GStrv login =
        *text ? capture("^([^/@:=]*)(?:/(?|\"([^\"]*)\"|(.*?)))?(?:@(" URL_START ".*|[^@]+))?$",
                        text, 3)
              : NULL;
    if (!login)
        error_set(error, ERROR_USAGE, "the login is neither USER/PASSWORD@DATABASE nor a URL");
    return login;
}

/* [//]HOST[:PORT]/NAME or NAME */
static GStrv split_place(const char *text)
{
    return capture("^(?:(?://)?([^/]+)/)?(.*)", text, 2);
}

static void set_password(Endpoint *endpoint, const char *password)
{
    if (!password || !*password)
        return;
    g_free(endpoint->password);
    endpoint->password = g_strdup(password);
}

Endpoint *login_resolve(const char *text, const Endpoint *base, GError **error)
{
    if (is_url(text))
        return endpoint_parse(text, error);
    g_auto(GStrv) login = split_login(text, error);
    bool has_url = login && is_url(login[3]);
    bool among_oracle = g_getenv("ORACLE_SID") || g_getenv("ORACLE_HOME") ||
                        g_getenv("TNS_ADMIN") || g_getenv("TWO_TASK");
    g_autoptr(Endpoint) named = login ? endpoint_parse(has_url        ? login[3]
                                                       : among_oracle ? "oracle://"
                                                                      : "postgres://",
                                                       error)
                                      : NULL;
    if (!named)
        return NULL;
    g_auto(GStrv) place = split_place(has_url ? "" : login[3]);
    Endpoint *endpoint = amend(has_url || !base ? named : base, login[1], place[1], place[2]);
    set_password(endpoint, login[2]);
    return endpoint;
}

Settings *home_read_globals(const Home *home, GError **error)
{
    g_autofree char *path = home_file(home, "GLOBALS");
    return settings_read(path, FILE_GLOBALS, error);
}

/* The URL of SOURCEDB or TARGETDB, else one after the user's @, else that of GLOBALS. */
static bool find_base(const Home *home, const Login *login, const char *place, Endpoint **base,
                      GError **error)
{
    const char *url = login->database && is_url(login->database) ? login->database
                      : is_url(place)                            ? place
                                                                 : NULL;
    g_autoptr(Settings) globals = url ? NULL : home_read_globals(home, error);
    if (!url && !globals)
        return false;
    url = url ?: globals->login.database;
    /* A relative path must mean the same file from any folder. */
    g_auto(GStrv) file = capture("^sqlite:([^/~:].*)", url ?: "", 1);
    g_autofree char *in_home = file ? g_strconcat("sqlite:", home->path, "/", file[1], NULL) : NULL;
    if (url)
        return (*base = endpoint_parse(in_home ?: url, error));
    if (!login->database)
        return true;
    error_set(error, ERROR_FAILED, "SOURCEDB or TARGETDB gives no URL, and neither does GLOBALS");
    return error_hint(error, "add a line such as DATABASE postgres://HOST/NAME to %s/GLOBALS",
                      home->path);
}

/* The host, with any port, once DBOPTIONS has had its say. "" leaves the base's. */
static char *choose_host(const Endpoint *base, const char *host, const Login *login)
{
    g_auto(GStrv) parts = split_url(base);
    if (!parts || (!login->host && !login->port))
        return g_strdup(host);
    g_auto(GStrv) address = capture("^(.*?)(:\\d+)?$", *host ? host : parts[HOST], 2);
    g_autofree char *port = login->port ? g_strdup_printf(":%d", (int)login->port) : NULL;
    return g_strconcat(login->host ?: address[1], port ?: address[2], NULL);
}

bool login_find(const Home *home, const Login *login, Endpoint **endpoint, GError **error)
{
    *endpoint = NULL;
    g_autofree char *store = home_file(home, HOME_CREDENTIALS), *stored_user = NULL;
    g_autoptr(Endpoint) secrets = g_new0(Endpoint, 1), base = NULL;
    if (login->alias &&
        !credentials_find(store, login->domain, login->alias, &stored_user, secrets, error))
        return false;
    g_auto(GStrv) user = split_login(stored_user ?: login->user ?: "/", error);
    if (!user || !find_base(home, login, user[3], &base, error))
        return false;
    if (!base)
        return true;
    /* Off Oracle, what follows the user's @ is an alias of the network that the file came from. */
    bool by_user = strcmp(base->scheme, "oracle") == 0 && !login->database && !is_url(user[3]);
    g_auto(GStrv) place = split_place(by_user ? user[3] : "");
    g_auto(GStrv) named = capture(
        "^([^@]*)@?(.*)", login->database && !is_url(login->database) ? login->database : "", 2);
    g_autofree char *host = choose_host(base, by_user ? place[1] : named[2], login);
    *endpoint = amend(base, user[1], host, by_user ? place[2] : named[1]);
    set_password(*endpoint, login->password ?: secrets->password ?: user[2]);
    if (!(*endpoint)->key_password)
        (*endpoint)->key_password = g_steal_pointer(&secrets->key_password);
    return true;
}

char *login_database(const Endpoint *endpoint)
{
    const char *named = strcmp(endpoint->scheme, "odbc") == 0
                            ? "(?:[:;](?:Database|DSN)=[{]?(?:[^;]*/)?|$)()()([^;.}]*)"
                            : NULL;
    g_auto(GStrv) parts = named ? capture(named, endpoint->url, PATH)
                                : split_url(endpoint) ?: capture(".*/()()([^/.]*)", endpoint->url, PATH);
    return g_uri_unescape_string(parts[PATH], NULL) ?: g_strdup(parts[PATH]);
}
