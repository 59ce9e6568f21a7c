/* What the wizard has been told. */
#pragma once

#include "service/instantiation.h"

typedef struct {
    Endpoint *source, *target;
    const Driver *source_driver, *target_driver;
    Approach approach;
    Selection selection;
    JobOptions options;
    const char *name, *home, *folder; /* interned; the paths are absolute */
    Stop *stop;
} Setup;

/* Fails if the scripts would overwrite files that are not this home's. */
bool setup_check_folder(const Setup *setup, GError **error);
bool setup_write_scripts(const Setup *setup, GError **error);
void setup_print_next_steps(const Setup *setup);
