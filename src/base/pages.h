/* Pages for very large values. */
#pragma once

/* malloc maps every block of 32 MB or more afresh, and filling one by faults of 4 kB takes longer
 * than the copy itself. This asks for huge pages for such a block, and leaves others alone.
 * `block` is what malloc or realloc returned. */
void pages_enlarge(void *block);
