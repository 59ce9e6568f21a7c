/* The store is a key file. A section is named ALIAS in the default domain, and DOMAIN/ALIAS in any
 * other. */
#include "service/credentials.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/format.h"
#include "base/strings.h"

/* No alias has a space. This section is only in the file, and never in a Vault. */
#define FORMAT_SECTION "credential store"
#define FORMAT_VERSION 1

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

typedef struct {
    GKeyFile *file;
    int lock; /* of its folder, or -1 */
} Vault;

static void vault_close(Vault *vault)
{
    g_key_file_unref(vault->file);
    if (vault->lock >= 0)
        close(vault->lock);
    g_free(vault);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Vault, vault_close)

/* One that is opened to be changed may be missing, and is locked against other changes. */
static Vault *vault_open(const char *path, bool to_change, GError **error)
{
    g_autoptr(Vault) vault = g_new(Vault, 1);
    *vault = (Vault){g_key_file_new(), -1};
    g_autofree char *folder = g_path_get_dirname(path);
    if (to_change && !file_make_folder(folder, error))
        return NULL;
    if (to_change && ((vault->lock = open(folder, O_RDONLY | O_CLOEXEC)) < 0 ||
                      flock(vault->lock, LOCK_EX) != 0)) {
        error_set_errno(error, "cannot lock %s", folder);
        return NULL;
    }
    g_autoptr(GError) cause = NULL;
    g_key_file_load_from_file(vault->file, path, G_KEY_FILE_NONE, &cause);
    bool missing = g_error_matches(cause, G_FILE_ERROR, G_FILE_ERROR_NOENT);
    guint64 format = g_key_file_get_uint64(vault->file, FORMAT_SECTION, "format", NULL);
    g_key_file_remove_group(vault->file, FORMAT_SECTION, NULL);
    if (!format_check(path, format, FORMAT_VERSION, error))
        return NULL;
    if (!cause || (missing && to_change))
        return g_steal_pointer(&vault);
    /* GLib's message for a damaged file would quote its line. */
    error_set(error, ERROR_FAILED, "cannot read the credential store %s: %s", path,
              cause->domain == G_FILE_ERROR ? cause->message : "it is damaged");
    if (missing)
        error_hint(error, "ADD CREDENTIALSTORE in `lockstep console` makes one");
    return NULL;
}

static bool vault_save(const Vault *vault, const char *path, GError **error)
{
    g_autofree char *aliases = g_key_file_to_data(vault->file, NULL, NULL);
    g_autofree char *text =
        g_strdup_printf("[" FORMAT_SECTION "]\nformat=%d\n\n%s", FORMAT_VERSION, aliases);
    return file_replace(path, text, error);
}

static char *section_name(const char *domain, const char *alias)
{
    bool usual = !domain || g_ascii_strcasecmp(domain, DEFAULT_DOMAIN) == 0;
    return usual ? g_strdup(alias) : g_strconcat(domain, "/", alias, NULL);
}

/* The section as it is spelt in the store, or NULL. */
static char *find_section(const Vault *vault, const char *domain, const char *alias)
{
    g_autofree char *wanted = section_name(domain, alias);
    g_auto(GStrv) sections = g_key_file_get_groups(vault->file, NULL);
    for (char **section = sections; *section; section++)
        if (g_ascii_strcasecmp(*section, wanted) == 0)
            return g_strdup(*section);
    return NULL;
}

static bool fail_on_alias(const char *domain, const char *alias, GError **error)
{
    error_set(error, ERROR_FAILED, "the credential store has no alias %s in the domain %s", alias,
              domain ?: DEFAULT_DOMAIN);
    return error_hint(
        error, "INFO CREDENTIALSTORE lists them, and ALTER CREDENTIALSTORE ADD USER adds one");
}

bool credentials_find(const char *path, const char *domain, const char *alias, char **user,
                      Endpoint *endpoint, GError **error)
{
    *user = NULL;
    g_autoptr(Vault) vault = vault_open(path, false, error);
    g_autofree char *section = vault ? find_section(vault, domain, alias) : NULL;
    if (!section)
        return vault && fail_on_alias(domain, alias, error);
    read_secret(vault->file, section, "user", user);
    read_secret(vault->file, section, "password", &endpoint->password);
    read_secret(vault->file, section, "key_password", &endpoint->key_password);
    return true;
}

bool credentials_read(const char *path, const char *alias, Endpoint *endpoint, GError **error)
{
    g_autofree char *user = NULL;
    if (credentials_find(path, NULL, alias, &user, endpoint, error))
        return true;
    error_context(error, "cannot read the alias %s from %s", alias, path);
    return error_hint(error, "or remove USERIDALIAS, and give `lockstep sync` the URLs again");
}

bool credentials_write(const char *path, const char *alias, const Endpoint *endpoint,
                       GError **error)
{
    g_autoptr(Vault) vault = vault_open(path, true, error);
    if (!vault)
        return error_hint(error, "delete that file, and give `lockstep sync` the URLs again");
    g_autofree char *section = find_section(vault, NULL, alias) ?: g_strdup(alias);
    g_autofree char *before = g_key_file_to_data(vault->file, NULL, NULL);
    write_secret(vault->file, section, "password", endpoint->password);
    write_secret(vault->file, section, "key_password", endpoint->key_password);
    g_autofree char *after = g_key_file_to_data(vault->file, NULL, NULL);
    return g_strcmp0(before, after) == 0 || vault_save(vault, path, error);
}

bool credentials_forget(const char *path, GError **error)
{
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    g_autoptr(Vault) vault = vault_open(path, true, error);
    if (!vault)
        return false;
    g_auto(GStrv) sections = g_key_file_get_groups(vault->file, NULL);
    bool in_use = false;
    for (char **section = sections; *section; section++)
        if (g_key_file_has_key(vault->file, *section, "user", NULL))
            in_use = true;
        else
            g_key_file_remove_group(vault->file, *section, NULL);
    return in_use ? vault_save(vault, path, error)
                  : unlink(path) == 0 || error_set_errno(error, "cannot remove %s", path);
}

bool credentials_add_missing(const char *path, const char *other, GError **error)
{
    if (!g_file_test(other, G_FILE_TEST_EXISTS))
        return true;
    g_autoptr(Vault) from = vault_open(other, false, error);
    g_autoptr(Vault) to = from ? vault_open(path, true, error) : NULL;
    if (!to)
        return false;
    g_auto(GStrv) sections = g_key_file_get_groups(from->file, NULL);
    for (char **section = sections; *section; section++) {
        bool known = g_key_file_has_group(to->file, *section);
        g_auto(GStrv) keys = g_key_file_get_keys(from->file, *section, NULL, NULL);
        for (char **key = keys; !known && *key; key++) {
            g_autofree char *value = g_key_file_get_value(from->file, *section, *key, NULL);
            g_key_file_set_value(to->file, *section, *key, value);
        }
    }
    return vault_save(to, path, error);
}

bool credentials_create(const char *path, GError **error)
{
    g_autoptr(Vault) vault = vault_open(path, true, error);
    return vault && vault_save(vault, path, error);
}

static bool is_good_name(const char *name)
{
    return g_utf8_validate(name, -1, NULL) && text_matches("^[^][/\\s[:cntrl:]]+\\z", name, 0);
}

bool credentials_add(const char *path, const char *domain, const char *alias, const char *user,
                     const char *password, bool replaces, GError **error)
{
    /* The user's name is listed, so it must hold no password. */
    if (text_matches("^[^@]*/|://[^/@]*:[^/@]*@|password=|pwd=", user,
                     G_REGEX_CASELESS | G_REGEX_RAW))
        return error_set(error, ERROR_FAILED,
                         "give the password after PASSWORD, and not with the user");
    alias = alias ?: user;
    if (!is_good_name(alias) || (domain && !is_good_name(domain))) {
        error_set(error, ERROR_FAILED,
                  "an alias or a domain cannot have a space, a / or square brackets");
        return error_hint(error, "give a plain name after ALIAS");
    }
    g_autoptr(Vault) vault = vault_open(path, true, error);
    if (!vault)
        return false;
    g_autofree char *section = find_section(vault, domain, alias);
    if (!section && replaces)
        return fail_on_alias(domain, alias, error);
    if (section && !replaces) {
        error_set(error, ERROR_FAILED, "the credential store has the alias %s already", alias);
        return error_hint(error, "change it with ALTER CREDENTIALSTORE REPLACE USER");
    }
    section = section ?: section_name(domain, alias);
    write_secret(vault->file, section, "user", user);
    write_secret(vault->file, section, "password", password);
    return vault_save(vault, path, error);
}

static void credential_free(gpointer data)
{
    Credential *credential = data;
    g_free(credential->domain);
    g_free(credential->alias);
    g_free(credential->user);
    g_free(credential);
}

static gint by_name(gconstpointer first, gconstpointer second)
{
    const Credential *a = *(Credential *const *)first, *b = *(Credential *const *)second;
    return g_ascii_strcasecmp(a->domain, b->domain) ?: g_ascii_strcasecmp(a->alias, b->alias);
}

static GPtrArray *vault_list(const Vault *vault)
{
    GPtrArray *list = g_ptr_array_new_with_free_func(credential_free);
    g_auto(GStrv) sections = g_key_file_get_groups(vault->file, NULL);
    for (char **section = sections; *section; section++) {
        const char *slash = strchr(*section, '/');
        Credential *credential = g_new0(Credential, 1);
        credential->domain =
            slash ? g_strndup(*section, slash - *section) : g_strdup(DEFAULT_DOMAIN);
        credential->alias = g_strdup(slash ? slash + 1 : *section);
        read_secret(vault->file, *section, "user", &credential->user);
        g_ptr_array_add(list, credential);
    }
    g_ptr_array_sort(list, by_name);
    return list;
}

GPtrArray *credentials_list(const char *path, GError **error)
{
    g_autoptr(Vault) vault = vault_open(path, false, error);
    return vault ? vault_list(vault) : NULL;
}

bool credentials_delete(const char *path, const char *domain, const char *alias, const char *user,
                        GError **error)
{
    g_autoptr(Vault) vault = vault_open(path, true, error);
    if (!vault)
        return false;
    g_autoptr(GPtrArray) list = vault_list(vault);
    for (unsigned i = 0, found = 0, count = alias ? 0 : list->len; i < count; i++) {
        const Credential *entry = list->pdata[i];
        if (g_ascii_strcasecmp(entry->user ?: "", user) != 0 ||
            g_ascii_strcasecmp(entry->domain, domain ?: DEFAULT_DOMAIN) != 0)
            continue;
        if (found++)
            return error_set(error, ERROR_FAILED, "%s has several aliases: name one after ALIAS",
                             user);
        alias = entry->alias;
    }
    g_autofree char *section = find_section(vault, domain, alias ?: user);
    if (!section)
        return fail_on_alias(domain, alias ?: user, error);
    g_key_file_remove_group(vault->file, section, NULL);
    return vault_save(vault, path, error);
}
