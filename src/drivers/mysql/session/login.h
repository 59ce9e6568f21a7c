/* Reaching a server and logging in. */
#pragma once

#include "drivers/mysql/session/connection.h"

/* Sets `handle` and `database`, from the endpoint, the Stop and the mode. */
bool my_login(MyConnection *my, GError **error);
