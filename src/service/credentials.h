/* The credential store: endpoints' secrets by alias, in a file that only its owner can read. */
#pragma once

#include "base/endpoint.h"

/* Gives the endpoint the secrets that it does not have already. */
bool credentials_read(const char *path, const char *alias, Endpoint *endpoint, GError **error);
bool credentials_write(const char *path, const char *alias, const Endpoint *endpoint,
                       GError **error);
