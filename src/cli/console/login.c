/* DBLOGIN and the credential store. No error here repeats what was typed. */
#include "service/login.h"

#include "cli/console/console.h"
#include "cli/prompt/question.h"
#include "service/credentials.h"

bool console_is_logged_in(const Console *console, GError **error)
{
    if (console->database)
        return true;
    error_set(error, ERROR_FAILED, "not logged in to a database");
    return error_hint(error, "use DBLOGIN first; alone, it logs in to the DATABASE of GLOBALS");
}

Connection *console_connect(const Console *console, OpenMode mode, GError **error)
{
    return console_is_logged_in(console, error)
               ? connection_open(console->database, mode, console->prompt.stop, error)
               : NULL;
}

static char *describe_login(const Endpoint *endpoint)
{
    g_autofree char *database = login_database(endpoint), *user = NULL;
    g_uri_split(endpoint->url, G_URI_FLAGS_PARSE_RELAXED, NULL, &user, NULL, NULL, NULL, NULL, NULL,
                NULL);
    g_autofree char *login = g_strconcat(user ?: g_get_user_name(), "@", database, NULL);
    return log_printable(login);
}

static bool no_encryption(Prompt *prompt G_GNUC_UNUSED, Words *words G_GNUC_UNUSED, GError **error)
{
    error_set(error, ERROR_FAILED, "lockstep keeps passwords in the credential store instead");
    return error_hint(error, "ALTER CREDENTIALSTORE ADD USER user ALIAS alias, then log in with "
                             "USERIDALIAS alias");
}

/* If it fails there is no login: a script must not go on to change the database before. */
static bool log_in(Prompt *prompt, Words *words, GError **error)
{
    enum {
        USERID,
        USERIDALIAS,
        DATABASE,
        PASSWORD,
        DOMAIN,
        ENCRYPTKEY,
    };
    Option options[] = {[USERID] = {.spelling = "USERID", .value = VALUE_WORD},
                        [USERIDALIAS] = {.spelling = "USERIDALIAS", .value = VALUE_WORD},
                        [DATABASE] = {.spelling = "SOURCEDB|TARGETDB", .value = VALUE_WORD},
                        [PASSWORD] = {.spelling = "PASSWORD", .value = VALUE_WORD},
                        [DOMAIN] = {.spelling = "DOMAIN", .value = VALUE_WORD},
                        [ENCRYPTKEY] = {.spelling = "ENCRYPTKEY", .value = VALUE_WORD},
                        {.spelling = "SYSDBA|AES128|AES192|AES256|BLOWFISH"},
                        {0}};
    Console *console = prompt->tool;
    g_clear_pointer(&console->database, endpoint_free);
    g_clear_pointer(&console->login, g_free);
    unsigned chosen;
    if (!options_read_secret(words, options, error) ||
        !options_choose(options, USERIDALIAS + 1, &chosen, error))
        return false;
    if (options[ENCRYPTKEY].given)
        return no_encryption(prompt, words, error);
    Login login = {.database = options[DATABASE].text,
                   .user = options[USERID].text,
                   .password = options[PASSWORD].text,
                   .alias = options[USERIDALIAS].text,
                   .domain = options[DOMAIN].text};
    g_autofree char *asked = NULL;
    if (login.user && !login.password && !strchr(login.user, '/') && console_at_terminal(console)) {
        if (!(asked = question_ask_secret("Password", prompt->stop, error)))
            return false;
        login.password = *asked ? asked : NULL;
    }
    g_autoptr(Endpoint) endpoint = NULL;
    if (!login_find(console->home, &login, &endpoint, error))
        return false;
    if (!endpoint) {
        error_set(error, ERROR_FAILED, "no database is named");
        return error_hint(error, "add SOURCEDB and a URL, or put DATABASE and a URL in GLOBALS");
    }
    g_autoptr(Connection) connection = connection_open(endpoint, OPEN_READ, prompt->stop, error);
    if (!connection)
        return false;
    g_clear_pointer(&connection, connection_close);
    console->login = describe_login(endpoint);
    console->database = g_steal_pointer(&endpoint);
    prompt_print(prompt, "Successfully logged into database.\n");
    return true;
}

static bool add_store(Prompt *prompt, Words *words, GError **error)
{
    g_autofree char *path = home_file(((Console *)prompt->tool)->home, HOME_CREDENTIALS);
    bool exists = g_file_test(path, G_FILE_TEST_EXISTS);
    if (!words_end(words, error) || !credentials_create(path, error))
        return false;
    prompt_print(prompt,
                 exists ? "Credential store exists already.\n" : "Credential store created.\n");
    return true;
}

static bool alter_store(Prompt *prompt, Words *words, GError **error)
{
    enum {
        ADD,
        REPLACE,
        DELETE,
        PASSWORD,
        ALIAS,
        DOMAIN,
    };
    Option options[] = {[ADD] = {.spelling = "ADD USER", .value = VALUE_WORD},
                        [REPLACE] = {.spelling = "REPLACE USER", .value = VALUE_WORD},
                        [DELETE] = {.spelling = "DELETE USER", .value = VALUE_WORD},
                        [PASSWORD] = {.spelling = "PASSWORD", .value = VALUE_WORD},
                        [ALIAS] = {.spelling = "ALIAS", .value = VALUE_WORD},
                        [DOMAIN] = {.spelling = "DOMAIN", .value = VALUE_WORD},
                        {.spelling = "NOPASSWORD"},
                        {0}};
    unsigned action;
    if (!options_read_secret(words, options, error) ||
        !options_choose(options, DELETE + 1, &action, error))
        return false;
    if (action > DELETE)
        return words_expected(words, "ADD USER, REPLACE USER or DELETE USER", error);
    const char *user = options[action].text, *alias = options[ALIAS].text;
    const char *domain = options[DOMAIN].text, *password = options[PASSWORD].text;
    g_autofree char *asked = NULL;
    if (action != DELETE && !password && !options[DOMAIN + 1].given &&
        !(password = asked = question_ask_secret("Password", prompt->stop, error)))
        return false;
    if (asked && !prompt->depth)
        prompt->secret_at = 0;
    g_autofree char *path = home_file(((Console *)prompt->tool)->home, HOME_CREDENTIALS);
    if (action == DELETE
            ? !credentials_delete(path, domain, alias, user, error)
            : !credentials_add(path, domain, alias, user, password, action == REPLACE, error))
        return false;
    prompt_print(prompt, "Credential store altered.\n");
    return true;
}

static bool info_store(Prompt *prompt, Words *words, GError **error)
{
    Option domain[] = {{.spelling = "DOMAIN", .value = VALUE_WORD}, {0}};
    g_autofree char *path = home_file(((Console *)prompt->tool)->home, HOME_CREDENTIALS);
    g_autoptr(GPtrArray) all =
        options_read(words, domain, error) ? credentials_list(path, error) : NULL;
    if (!all)
        return false;
    prompt_print(prompt, "Reading from credential store:\n\n");
    const char *last = NULL;
    for (unsigned i = 0; i < all->len; i++) {
        const Credential *entry = all->pdata[i];
        const char *name = entry->domain ?: DEFAULT_DOMAIN;
        if (domain->given && g_ascii_strcasecmp(domain->text, name) != 0)
            continue;
        if (!last || g_ascii_strcasecmp(last, name) != 0)
            prompt_print(prompt, "Domain: %s\n\n", last = name);
        prompt_print(prompt, "  Alias: %s\n  Userid: %s\n\n", entry->alias,
                     entry->user ?: "as in the URL");
    }
    if (!last)
        prompt_print(prompt, "No entries.\n\n");
    return true;
}

static bool no_wallet(Prompt *prompt G_GNUC_UNUSED, Words *words G_GNUC_UNUSED, GError **error)
{
    error_set(error, ERROR_FAILED, "lockstep has no wallet, and does not encrypt trail files");
    return error_hint(error, "traffic between homes is always encrypted; for the files, put the "
                             "home on an encrypted disk");
}

const PromptCommand login_commands[] = {
    {"DBLOGIN",
     "[SOURCEDB url] [USERID user [, PASSWORD password] | USERIDALIAS alias [DOMAIN name]]",
     "Log in to a database, for TRANDATA and the like.\nWithout SOURCEDB it is the DATABASE of "
     "GLOBALS. A terminal is asked for a missing password.",
     log_in, 0},
    {"ADD CREDENTIALSTORE", "", "Make the store of logins, which only its owner can read.",
     add_store, 0},
    {"ALTER CREDENTIALSTORE",
     "ADD|REPLACE|DELETE USER user[@database]\n    [PASSWORD password | NOPASSWORD] [ALIAS alias] "
     "[DOMAIN name]",
     "Add, replace or delete a login, for USERIDALIAS.\nA missing password is asked for, or read "
     "from the next line of a pipe.",
     alter_store, 0},
    {"INFO CREDENTIALSTORE", "[DOMAIN name]", "List the aliases and their users.", info_store, 0},
    {"ENCRYPT PASSWORD", "", "Refused: use the credential store.", no_encryption, 0},
    {"CREATE WALLET|OPEN WALLET|ADD MASTERKEY|INFO MASTERKEY", "",
     "Refused: trail files are not encrypted.", no_wallet, 0},
    {0},
};
