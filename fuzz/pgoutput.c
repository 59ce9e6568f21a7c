/* The input is a stream of pgoutput messages, each after a byte that gives its length. They follow
 * the definitions of two tables and the beginning of a transaction. */
#include "drivers/postgres/stream/pgoutput.h"
#include "fuzz.h"

static const ValueKind kinds[] = {KIND_INTEGER, KIND_TEXT,  KIND_BOOLEAN,
                                  KIND_FLOAT,   KIND_BYTES, KIND_INSTANT};

/* Table 1 has a key and a column of each kind. Table 2 has two columns, and one is left out. */
static Route *make_route(unsigned id)
{
    g_autoptr(Table) table = table_new("s", "t", id == 1 ? G_N_ELEMENTS(kinds) : 2);
    table->id = id;
    table->key_count = id == 1;
    table->key[0] = 0;
    for (unsigned i = 0; i < table->column_count; i++)
        table->columns[i] =
            (Column){.name = intern((char[]){(char)('a' + i), '\0'}), .kind = kinds[i]};
    Route *route = route_new(table);
    route->source = id == 1 ? table_stored(table) : table_project(table, (unsigned[]){1}, 1);
    return route;
}

static void put_relation(GString *out, const Table *table)
{
    g_string_assign(out, "R");
    bytes_put_be(out, table->id, 4);
    bytes_put(out, "s\0t\0d", 5);
    bytes_put_be(out, table->column_count, 2);
    for (unsigned i = 0; i < table->column_count; i++) {
        bytes_put_be(out, !table->key_count || table_is_key(table, i), 1);
        bytes_put(out, table->columns[i].name, 2);
        bytes_put_be(out, 0, 8);
    }
}

/* Each message has an allocation of its own, so that a read past its end is caught. */
static bool decode(PgOutput *decoder, const char *data, size_t size)
{
    g_autofree char *message = memcpy(g_malloc(MAX(size, 1)), data, size);
    g_auto(Arena) arena = {0};
    for (bool again = true; again;) {
        Event event;
        g_autoptr(GError) error = NULL;
        bool ok =
            pgoutput_decode(decoder, cursor_over(message, size), &arena, &event, &again, &error);
        g_assert(ok == !error);
        if (!ok)
            return false;
        if (event.kind == EVENT_CHANGE)
            fuzz_use_change(&event.change);
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GPtrArray) routes = routes_new();
    g_ptr_array_add(routes, make_route(1));
    g_ptr_array_add(routes, make_route(2));
    PgOutput *decoder = pgoutput_new(routes, 1, 5, 0);
    g_autoptr(GString) message = g_string_new(NULL);
    bool ok = true;
    for (unsigned i = 0; i < routes->len; i++) {
        put_relation(message, ((Route *)routes->pdata[i])->whole);
        ok &= decode(decoder, message->str, message->len);
    }
    const char begin[21] = {'B', [8] = 9};
    ok &= decode(decoder, begin, sizeof begin);
    g_assert(ok);

    Cursor input = cursor_over(data, size);
    while (ok && input.next < input.end) {
        size_t length = cursor_be(&input, 1);
        length = MIN(length, (size_t)(input.end - input.next));
        ok = decode(decoder, cursor_take(&input, length), length);
    }
    pgoutput_free(decoder);
    return 0;
}
