#include "service/login.h"

#include <string.h>

#define URL_START "(?:[a-z][a-z0-9+.-]*://|sqlite:)"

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

/* A stored password serves only its own user on its own server. */
static Endpoint *amend(const Endpoint *base, const char *user, const char *host, const char *name)
{
    Endpoint *endpoint = endpoint_copy(base);
    g_auto(GStrv) parts = split_url(base), before = split_url(base);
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
            !(moved && g_regex_match_simple("^(host|hostaddr|port|socket)=", *option, 0, 0)))
            g_string_append_printf(url, "%c%s", strchr(url->str, '?') ? '&' : '?', *option);
    g_free(endpoint->url);
    endpoint->url = g_string_free(url, FALSE);
    return endpoint;
}

Endpoint *login_resolve(const char *text, const Endpoint *base, GError **error)
{
    if (g_regex_match_simple("^" URL_START, text, G_REGEX_CASELESS | G_REGEX_RAW, 0))
        return endpoint_parse(text, error);
    /* A password may hold @, so DATABASE follows the last, unless it is a URL. */
    g_auto(GStrv) login =
        capture("^([^/@:=]*)(?:/(?|\"([^\"]*)\"|(.*?)))?(?:@(" URL_START ".*|[^@]+))?$", text, 3);
    if (!login || !*text) {
        error_set(error, ERROR_USAGE, "the login is neither USER/PASSWORD@DATABASE nor a URL");
        return NULL;
    }
    bool is_url = g_regex_match_simple("^" URL_START, login[3], G_REGEX_CASELESS | G_REGEX_RAW, 0);
    g_autoptr(Endpoint) named = endpoint_parse(is_url ? login[3] : "postgres://", error);
    if (!named)
        return NULL;
    g_auto(GStrv) place = capture("^(?:(?://)?([^/]+)/)?(.*)", is_url ? "" : login[3], 2);
    Endpoint *endpoint = amend(is_url || !base ? named : base, login[1], place[1], place[2]);
    if (*login[2]) {
        g_free(endpoint->password);
        endpoint->password = g_strdup(login[2]);
    }
    return endpoint;
}

char *login_database(const Endpoint *endpoint)
{
    g_auto(GStrv) parts = split_url(endpoint) ?: capture(".*/()()([^/.]*)", endpoint->url, PATH);
    return g_uri_unescape_string(parts[PATH], NULL) ?: g_strdup(parts[PATH]);
}
