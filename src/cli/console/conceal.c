/* Takes the passwords out of a command before it is echoed, remembered or logged. It does not rely
 * on the command being right: a mistyped one holds a password just the same. */
#include "cli/console/console.h"
#include "plan/parameters/parameter.h"
#include "plan/suggest.h"

/* In each, the secret is what follows \K. */
static const char *const secrets[] = {
    "://[^:/ ]*:\\K\\S+(?=@)",
    "(?:password|pwd)=\\K(?:'[^']*'|\"[^\"]*\"|\\{[^}]*\\}|[^ &;\"']+)",
    "\\b(?:USERID|USER)[ \t,]+[^ \t,/@:]+/\\K(?:\"[^\"]*\"|\\S+(?=@)|\\S+)",
    "\\s[\\w#$]+/\\K[^\\s/@]+(?=@)",
    "(?:^|[ \t,])PASSWORD[ \t,]+\\K(?:(?:\"[^\"]*\"?)+|(?:'[^']*'?)+|[^ \t,]+)",
};

char *conceal_passwords(const char *line)
{
    char *text = g_strdup(line);
    for (size_t i = 0; i < G_N_ELEMENTS(secrets); i++) {
        const GRegex *form = regex_of(secrets[i], G_REGEX_CASELESS | G_REGEX_RAW);
        g_autofree char *before = text;
        text = g_regex_replace_literal(form, before, -1, 0, STARS, 0, NULL) ?: g_strdup(STARS);
    }
    g_autofree char *starred = text;
    return parameters_star(starred, STARS);
}

static bool is_near(const char *word, const char *keyword)
{
    Nearest nearest = {.typed = word ?: ""};
    nearest_offer(&nearest, keyword, 0, keyword);
    return nearest.best != NULL;
}

static bool take_login_command(Words *words)
{
    const char *first = words_next(words);
    return is_near(first, "DBLOGIN") || is_near(first, "ENCRYPT") ||
           is_near(words_next(words), "CREDENTIALSTORE");
}

bool command_lacks_password(const char *line)
{
    g_auto(Words) words = {.rest = line};
    if (!take_login_command(&words) || !words_left(&words))
        return false;
    for (; words_left(&words); words_next(&words))
        if (words_take(&words, "USERIDALIAS|NOPASSWORD") ||
            (words_take(&words, "PASSWORD") && words_left(&words)))
            return false;
    return true;
}

/* In a command that takes a login, any word that has no other place may be the password. */
char *conceal_command(const char *line)
{
    g_autofree char *text = conceal_passwords(line);
    g_auto(Words) words = {.rest = text};
    if (!take_login_command(&words))
        return g_steal_pointer(&text);
    GString *shown = g_string_new_len(text, words.rest - text);
    for (const char *from = words.rest; words_left(&words); from = words.rest) {
        const char *word = words.rest;
        bool named = words_take(&words, "USERID|USER|USERIDALIAS|ALIAS|DOMAIN|SOURCEDB|TARGETDB");
        bool known =
            named || words_take(&words, "ADD|REPLACE|DELETE|PASSWORD|NOPASSWORD|ENCRYPTKEY|SYSDBA");
        if (named || !known)
            words_next(&words);
        g_string_append_len(shown, from, (known ? words.rest : word) - from);
        g_string_append(shown, known ? "" : STARS);
    }
    return g_string_free(shown, FALSE);
}
