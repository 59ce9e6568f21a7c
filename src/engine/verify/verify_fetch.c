#include "engine/verify/verify_fetch.h"

#include <stdlib.h>

enum {
    MARKS_A_PASS = 2 * 1000 * 1000 /* 64 MB */
};

typedef struct {
    uint64_t key, row, copies;
    uint32_t comparison;
    uint8_t side, kind;
    bool shared;
} Mark;

typedef struct {
    bool all, marked[SIDE_COUNT];
} Need;

struct Fetcher {
    Scanner *scanner;
    RowTaker *taker;
    Need *needs;
    GArray *marks;
    unsigned key_start; /* the first mark of the present key */
};

Fetcher *fetcher_new(Scanner *scanner, RowTaker *taker)
{
    Fetcher *fetcher = g_new(Fetcher, 1);
    *fetcher = (Fetcher){scanner, taker, g_new0(Need, scanner_comparisons(scanner)->len),
                         g_array_new(FALSE, FALSE, sizeof(Mark)), 0};
    return fetcher;
}

void fetcher_free(Fetcher *fetcher)
{
    g_array_unref(fetcher->marks);
    g_free(fetcher->needs);
    g_free(fetcher);
}

void fetcher_want_all(Fetcher *fetcher, unsigned comparison)
{
    if (fetcher)
        fetcher->needs[comparison] = (Need){.all = true, .marked[SIDE_SOURCE] = true};
}

void fetcher_want(Fetcher *fetcher, const Suspect *row, int64_t balance)
{
    if (!fetcher || fetcher->needs[row->comparison].all)
        return;
    Side side = balance > 0 ? SIDE_SOURCE : SIDE_TARGET;
    Mark mark = {row->key.high, row->row,
                 ABS(balance),  row->comparison,
                 side,          .kind = balance > 0 ? DIFFERENCE_MISSING : DIFFERENCE_EXTRA};
    g_array_append_val(fetcher->marks, mark);
    fetcher->needs[row->comparison].marked[side] = true;
}

bool fetcher_end_key(Fetcher *fetcher, const uint64_t total[SIDE_COUNT], GError **error)
{
    if (!fetcher)
        return true;
    for (; fetcher->key_start < fetcher->marks->len; fetcher->key_start++) {
        Mark *mark = &g_array_index(fetcher->marks, Mark, fetcher->key_start);
        mark->shared = total[SIDE_TARGET] > 1;
        if (total[SIDE_SOURCE] == 1 && total[SIDE_TARGET] == 1)
            mark->kind = DIFFERENCE_DIFFERENT;
    }
    return fetcher->marks->len < MARKS_A_PASS || fetcher_run(fetcher, error);
}

static int compare_marks(const void *first, const void *second)
{
    const Mark *a = first, *b = second;
    if (a->comparison != b->comparison)
        return a->comparison < b->comparison ? -1 : 1;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->row > b->row) - (a->row < b->row);
}

static bool wants(void *context, unsigned comparison, Side side)
{
    Fetcher *fetcher = context;
    return fetcher->needs[comparison].marked[side] &&
           fetcher->taker->wants(fetcher->taker, comparison);
}

static bool visit(void *context, const ScanBatch *batch, GError **error)
{
    Fetcher *fetcher = context;
    for (size_t i = 0; i < batch->count; i++) {
        Mark row = {batch->digests[i].key.high,
                    batch->digests[i].row.low,
                    1,
                    batch->comparison,
                    SIDE_SOURCE,
                    .kind = DIFFERENCE_MISSING};
        Mark *mark = fetcher->needs[batch->comparison].all
                         ? &row
                         : bsearch(&row, fetcher->marks->data, fetcher->marks->len, sizeof row,
                                   compare_marks);
        if (!mark || mark->side != batch->side || !mark->copies)
            continue;
        mark->copies--;
        if (!fetcher->taker->take(fetcher->taker, batch, i, mark->kind, mark->shared, error))
            return false;
    }
    return true;
}

bool fetcher_run(Fetcher *fetcher, GError **error)
{
    static const ScanPass pass = {wants, .visit = visit};
    g_array_sort(fetcher->marks, compare_marks);
    bool ok = scanner_run(fetcher->scanner, &pass, fetcher, error);
    for (unsigned i = 0; i < scanner_comparisons(fetcher->scanner)->len; i++)
        fetcher->needs[i] = (Need){.all = fetcher->needs[i].all};
    g_array_set_size(fetcher->marks, fetcher->key_start = 0);
    return ok;
}
