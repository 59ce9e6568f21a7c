#include "service/credentials.h"

#include "base/file.h"

/* Secrets are percent-encoded, so that they may hold any bytes. */
static void read_secret(GKeyFile *store, const char *alias, const char *key, char **secret)
{
    g_autofree char *encoded = g_key_file_get_value(store, alias, key, NULL);
    if (encoded && !*secret)
        *secret = g_uri_unescape_string(encoded, NULL);
}

static void write_secret(GKeyFile *store, const char *alias, const char *key, const char *secret)
{
    g_autofree char *encoded = g_uri_escape_string(secret ?: "", NULL, FALSE);
    g_key_file_set_value(store, alias, key, encoded);
    if (!secret)
        g_key_file_remove_key(store, alias, key, NULL);
}

bool credentials_read(const char *path, const char *alias, Endpoint *endpoint, GError **error)
{
    g_autoptr(GKeyFile) store = g_key_file_new();
    /* GLib's message for a damaged file would quote its line. */
    if (!g_key_file_load_from_file(store, path, G_KEY_FILE_NONE, NULL) ||
        !g_key_file_has_group(store, alias)) {
        error_set(error, ERROR_FAILED, "cannot read the alias %s from %s", alias, path);
        return error_hint(error, "remove USERIDALIAS, and give `lockstep sync` the URLs again");
    }
    read_secret(store, alias, "password", &endpoint->password);
    read_secret(store, alias, "key_password", &endpoint->key_password);
    return true;
}

bool credentials_write(const char *path, const char *alias, const Endpoint *endpoint,
                       GError **error)
{
    g_autoptr(GKeyFile) store = g_key_file_new();
    g_key_file_load_from_file(store, path, G_KEY_FILE_NONE, NULL);
    g_autofree char *before = g_key_file_to_data(store, NULL, NULL);
    write_secret(store, alias, "password", endpoint->password);
    write_secret(store, alias, "key_password", endpoint->key_password);
    g_autofree char *after = g_key_file_to_data(store, NULL, NULL);
    return g_strcmp0(before, after) == 0 || file_replace(path, after, error);
}
