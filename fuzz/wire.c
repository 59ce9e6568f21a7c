/* The input is a byte that chooses what the rest is: frames as a peer sends them after the
 * handshake, the payload of one message, or a message that must come back from its frames
 * unchanged. JSON also serves as a load's manifest and as a schema change. */
#include "fuzz.h"
#include "model/ddl.h"
#include "service/groups/load/parts.h"
#include "service/net/frame.h"
#include "service/net/intake.h"
#include "service/net/parcel.h"
#include "service/net/peer.h"

static void use_manifest(const json_t *json)
{
    g_autoptr(GArray) cargo = g_array_new(FALSE, TRUE, sizeof(Cargo));
    g_array_set_size(cargo, 2);
    if (!manifest_read(json, cargo))
        return;
    g_autoptr(json_t) again = manifest_write(cargo, NULL);
    g_assert(manifest_read(again, cargo));
}

/* What a pump does with a schema change, and the values that a Replicat reads in it. */
static void use_ddl(const Change *change)
{
    g_auto(Arena) arena = {0};
    g_auto(Ddl) ddl = {0};
    if (!ddl_read(change, &ddl, NULL))
        return;
    const Table *after = ddl.revision->after;
    Value *fills = arena_new(&arena, Value, after->column_count + 1);
    for (unsigned i = 0; i < after->column_count; i++)
        fills[i] = ddl.revision->origins[i].fill;
    fuzz_use_change(&(Change){after, .after = fills, .kind = CHANGE_INSERT});
    ddl_write(&ddl, &arena);
}

static void use_definition(const Message *message)
{
    g_auto(Arena) arena = {0};
    g_autoptr(Table) table = table_new(NULL, "t", 0);
    g_auto(Ddl) ddl = {DDL_ALTER, PART_ALL, revision_new(table, table, 0, 0)};
    Change change = ddl_write(&ddl, &arena);
    Value row[] = {change.after[0], change.after[1], value_of(message->data, message->size)};
    change.after = row;
    use_ddl(&change);
}

static void use_json(const Message *message)
{
    g_autoptr(json_t) json = message_to_json(message, NULL);
    g_auto(Arena) arena = {0};
    Claim claim;
    receipt_from_json(json);
    use_manifest(json);
    use_definition(message);
    if (!claim_from_json(json, &arena, &claim, NULL))
        return;
    json_decref(claim_to_json(&claim));
    Home home = {.path = "/nonexistent/home"};
    g_autofree char *path = peer_path(&home, claim.path, NULL);
    g_assert(!path);
}

static void use_parcel(Unpacker *unpacker, const Message *message)
{
    g_autoptr(Packer) packer = packer_new();
    g_autoptr(GString) again = g_string_new(NULL);
    g_auto(Arena) arena = {0};
    Cursor parcel = cursor_over(message->data, message->size);
    for (Event event; unpacker_next(unpacker, &parcel, &arena, &event, NULL) && event.kind;) {
        if (event.kind == EVENT_CHANGE)
            fuzz_use_change(&event.change);
        if (event.kind == EVENT_CHANGE && is_ddl_table(event.change.table))
            use_ddl(&event.change);
        packer_add(packer, again, &event);
    }
}

static void use_message(Unpacker *unpacker, const Message *message)
{
    g_autoptr(GError) error = NULL;
    if (message->type == MESSAGE_JSON)
        use_json(message);
    else if (message->type == MESSAGE_PARCEL)
        use_parcel(unpacker, message);
    else if (message->type == MESSAGE_FAILURE)
        g_assert(!failure_unpack(message, &error) && !error_is(error, ERROR_STOPPED));
}

static void use_frames(Unpacker *unpacker, Cursor input)
{
    g_auto(Framer) framer = {0};
    size_t size;
    while (input.end - input.next >= FRAME_HEAD_SIZE && frame_size(input.next, &size, NULL)) {
        const char *frame = cursor_take(&input, size);
        Message message;
        if (!frame || !frame_take(&framer, frame, &message, NULL))
            return;
        use_message(unpacker, &message);
    }
}

static void round_trip(Message sent)
{
    g_auto(Framer) framer = {0};
    g_autoptr(GString) frame = g_string_new(NULL);
    Message rest = sent, received;
    do {
        size_t size;
        frame_put(&framer, frame, &rest, true);
        g_assert(frame_size(frame->str, &size, NULL) && size == frame->len);
        g_assert(frame_take(&framer, frame->str, &received, NULL));
    } while (rest.size);
    g_assert_cmpmem(received.data, received.size, sent.data, sent.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char types[] = {MESSAGE_JSON, MESSAGE_PARCEL, MESSAGE_FAILURE};
    if (!size)
        return 0;
    g_autoptr(Unpacker) unpacker = unpacker_new();
    unsigned choice = *data % (G_N_ELEMENTS(types) + 2);
    Message message = {types[choice % G_N_ELEMENTS(types)], (const char *)data + 1, size - 1};
    if (choice < G_N_ELEMENTS(types))
        use_message(unpacker, &message);
    else if (choice == G_N_ELEMENTS(types))
        use_frames(unpacker, cursor_over(message.data, message.size));
    else
        round_trip(message);
    return 0;
}
