#include "drivers/mysql/session/login.h"

#include <errmsg.h>
#include <errno.h>
#include <mysql/plugin_auth.h>
#include <mysqld_error.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/intern.h"
#include "drivers/mysql/session/address.h"

#define GATE_PLUGIN "lockstep_gate"
#define HASHING_PLUGINS                                                                            \
    GATE_PLUGIN ",mysql_native_password,caching_sha2_password,sha256_password,client_ed25519,"     \
                "parsec"
#define CLEAR_TEXT_PLUGINS "mysql_clear_password,dialog"

enum {
    CONNECT_SECONDS = 15,
    KEEPALIVE_IDLE_SECONDS = 30,
    KEEPALIVE_INTERVAL_SECONDS = 10,
    KEEPALIVE_PROBES = 3,
    AUTHENTICATION_PLUGIN = 2,
    AUTHENTICATION_INTERFACE = 0x0101,
};

/* As in the library's client_plugin.h, which includes a header that is not installed. */
typedef struct {
    MYSQL_CLIENT_PLUGIN_HEADER
    int (*authenticate_user)(MYSQL_PLUGIN_VIO *vio, MYSQL *handle);
    void *hash_password;
} AuthenticationPlugin;

typedef struct {
    MyConnection *my;
    const MyAddress *address;
    bool tls, lacks_tls;
} Login;

/* The library's callbacks take no argument of ours. */
static _Thread_local Login *current;

static int wait_for_socket(my_socket fd, my_bool reading, int milliseconds)
{
    gint64 deadline =
        g_get_monotonic_time() +
        (milliseconds > 0 ? milliseconds : CONNECT_SECONDS * 1000) * G_TIME_SPAN_MILLISECOND;
    bool ready = false;
    /* A signal cuts a wait short before it has triggered the Stop. */
    for (gint64 left;
         !ready && (left = (deadline - g_get_monotonic_time()) / G_TIME_SPAN_MILLISECOND) > 0;)
        if (!stop_poll(current->my->base.stop, fd, reading ? POLLIN : POLLOUT, (int)left, &ready,
                       NULL))
            return -1;
    errno = ready ? 0 : ETIMEDOUT;
    return ready;
}

/* When a server offers no TLS, the library goes on without, yet may send the password as if the
 * connection were safe. This plugin runs between the server's greeting and our first word, and
 * settles the matter there. Its empty answer makes the server name the account's real plugin. */
static int gate(MYSQL_PLUGIN_VIO *vio, MYSQL *handle)
{
    my_watch(current->my);
    if (current->tls && !(handle->server_capabilities & CLIENT_SSL)) {
        current->tls = false;
        current->lacks_tls = current->address->tls >= TLS_REQUIRED;
        if (current->lacks_tls)
            return CR_ERROR;
        /* Each of these would turn TLS on again. */
        mysql_optionsv(handle, MYSQL_OPT_SSL_CERT, NULL);
        mysql_optionsv(handle, MYSQL_OPT_SSL_KEY, NULL);
        mysql_optionsv(handle, MYSQL_OPT_SSL_ENFORCE, &(my_bool){false});
    }
    return vio->write_packet(vio, NULL, 0) ? CR_ERROR : CR_OK;
}

static gpointer start_library(gpointer unused)
{
    static AuthenticationPlugin plugin = {
        .type = AUTHENTICATION_PLUGIN,
        .interface_version = AUTHENTICATION_INTERFACE,
        .name = GATE_PLUGIN,
        .authenticate_user = gate,
    };
    mysql_library_init(0, NULL, NULL);
    MYSQL *handle = mysql_init(NULL);
    mysql_client_register_plugin(handle, (struct st_mysql_client_plugin *)&plugin);
    /* Threads that load a plugin at the same moment would trip over each other. */
    const char *plugins[] = {"caching_sha2_password", "sha256_password", "client_ed25519"};
    for (size_t i = 0; i < G_N_ELEMENTS(plugins); i++)
        mysql_client_find_plugin(handle, plugins[i], AUTHENTICATION_PLUGIN);
    mysql_close(handle);
    return unused;
}

static int refuse_open(void **state G_GNUC_UNUSED, const char *name G_GNUC_UNUSED,
                       void *data G_GNUC_UNUSED)
{
    return 1;
}

static int refuse_read(void *state G_GNUC_UNUSED, char *buffer G_GNUC_UNUSED,
                       unsigned size G_GNUC_UNUSED)
{
    return -1;
}

static void refuse_close(void *state G_GNUC_UNUSED)
{
}

static int explain_refusal(void *state G_GNUC_UNUSED, char *buffer, unsigned size)
{
    g_strlcpy(buffer, "the server asked for a local file", size);
    return CR_UNKNOWN_ERROR;
}

void my_refuse_local_files(MYSQL *handle)
{
    mysql_set_local_infile_handler(handle, refuse_open, refuse_read, refuse_close, explain_refusal,
                                   NULL);
}

static void set_tls(MYSQL *handle, const MyAddress *address, const char *key_password)
{
    mysql_optionsv(handle, MYSQL_OPT_SSL_ENFORCE, &(my_bool){true});
    if (address->tls >= TLS_VERIFY_CA && address->ssl_ca)
        mysql_optionsv(handle, MYSQL_OPT_SSL_CA, address->ssl_ca);
    if (address->ssl_cert)
        mysql_optionsv(handle, MYSQL_OPT_SSL_CERT, address->ssl_cert);
    if (address->ssl_key)
        mysql_optionsv(handle, MYSQL_OPT_SSL_KEY, address->ssl_key);
    if (key_password)
        mysql_optionsv(handle, MARIADB_OPT_TLS_PASSPHRASE, key_password);
}

static bool attempt(Login *login)
{
    MyConnection *my = login->my;
    const MyAddress *address = login->address;
    MYSQL *handle = my->handle = mysql_init(NULL);
    bool trusted = address->socket || address->tls >= TLS_REQUIRED;
    mysql_optionsv(handle, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    mysql_optionsv(handle, MYSQL_OPT_PROTOCOL,
                   &(unsigned){address->socket ? MYSQL_PROTOCOL_SOCKET : MYSQL_PROTOCOL_TCP});
    mysql_optionsv(handle, MYSQL_OPT_CONNECT_TIMEOUT, &(unsigned){CONNECT_SECONDS});
    mysql_optionsv(handle, MYSQL_OPT_MAX_ALLOWED_PACKET, &(size_t){MY_LARGEST_PACKET});
    mysql_optionsv(handle, MYSQL_OPT_LOCAL_INFILE, &(unsigned){my->mode >= OPEN_WRITE});
    my_refuse_local_files(handle);
    mysql_optionsv(handle, MYSQL_OPT_CONNECT_ATTR_ADD, "program_name", "lockstep");
    mysql_optionsv(handle, MYSQL_DEFAULT_AUTH, GATE_PLUGIN);
    mysql_optionsv(handle, MARIADB_OPT_RESTRICTED_AUTH,
                   trusted ? HASHING_PLUGINS "," CLEAR_TEXT_PLUGINS : HASHING_PLUGINS);
    if (address->server_public_key)
        mysql_optionsv(handle, MYSQL_SERVER_PUBLIC_KEY, address->server_public_key);
    /* From 3.4 on, the library checks a certificate's authority only along with its name. */
    MyTlsMode verifying = mysql_get_client_version() >= 30400 ? TLS_VERIFY_CA : TLS_VERIFY_IDENTITY;
    mysql_optionsv(handle, MYSQL_OPT_SSL_VERIFY_SERVER_CERT,
                   &(my_bool){login->tls && address->tls >= verifying});
    if (login->tls)
        set_tls(handle, address, my->base.endpoint->key_password);

    current = login;
    mysql_optionsv(handle, MARIADB_OPT_IO_WAIT, wait_for_socket);
    bool connected = mysql_real_connect(
        handle, address->host, address->user, address->password, address->database, address->port,
        address->socket, CLIENT_MULTI_STATEMENTS | CLIENT_FOUND_ROWS | CLIENT_REMEMBER_OPTIONS);
    mysql_optionsv(handle, MARIADB_OPT_IO_WAIT, NULL);
    current = NULL;
    return connected;
}

static bool fail_on_tls(GError **error)
{
    error_set(error, ERROR_FAILED, "the server does not offer TLS, which ssl-mode requires");
    return error_hint(error, "give the server a certificate, or use ssl-mode=PREFERRED");
}

static bool fail(const Login *login, GError **error)
{
    const MyConnection *my = login->my;
    if (login->lacks_tls)
        return fail_on_tls(error);
    my_fail(my, error);
    if (mysql_errno(my->handle) == ER_BAD_DB_ERROR)
        error_hint(error, "check the name; to make a new target, run CREATE DATABASE %s there",
                   my_quote_name(my->database));
    return false;
}

static void keep_alive(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_IDLE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_INTERVAL_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){KEEPALIVE_PROBES}, sizeof(int));
}

bool my_login(MyConnection *my, GError **error)
{
    static GOnce once = G_ONCE_INIT;
    g_once(&once, start_library, NULL);
    g_auto(MyAddress) address = {0};
    if (!my_address_parse(my->base.endpoint, &address, error))
        return false;
    my->database = intern(address.database);

    /* A socket file is private already. */
    Login login = {my, &address, !address.socket && address.tls != TLS_DISABLED, false};
    if (!attempt(&login))
        return fail(&login, error);
    if (login.tls && !mysql_get_ssl_cipher(my->handle))
        return fail_on_tls(error);
    keep_alive(mysql_get_socket(my->handle));
    return true;
}
