/* Where a server is and how to log in: the URL, then ~/.my.cnf, then MYSQL_PWD. */
#pragma once

#include "base/endpoint.h"

typedef enum {
    TLS_DISABLED,
    TLS_PREFERRED,
    TLS_REQUIRED,
    TLS_VERIFY_CA,
    TLS_VERIFY_IDENTITY,
} MyTlsMode;

/* What is not given is NULL or 0. With a `socket` there is no `host`. */
typedef struct {
    char *user, *password, *host, *socket, *database;
    char *ssl_ca, *ssl_cert, *ssl_key, *server_public_key;
    unsigned port;
    MyTlsMode tls;
} MyAddress;

bool my_address_parse(const Endpoint *endpoint, MyAddress *address, GError **error);
void my_address_clear(MyAddress *address);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(MyAddress, my_address_clear)
