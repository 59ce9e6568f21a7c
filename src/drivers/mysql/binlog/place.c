#include "drivers/mysql/binlog/place.h"

void binlog_place_clear(BinlogPlace *place)
{
    g_clear_pointer(&place->gtids, g_array_unref);
}

bool binlog_file_number(const char *name, uint32_t *file, GError **error)
{
    const char *dot = strrchr(name, '.');
    guint64 number = 0;
    if (!dot ||
        !g_ascii_string_to_unsigned(dot + 1, 10, 0, (1 << BINLOG_FILE_BITS) - 1, &number, NULL))
        return error_set(error, ERROR_FAILED,
                         "the name of the binlog file %s does not end in a number below %d", name,
                         1 << BINLOG_FILE_BITS);
    *file = number;
    return true;
}

bool binlog_check_offset(uint64_t offset, GError **error)
{
    return !(offset >> BINLOG_OFFSET_BITS) ||
           error_set(error, ERROR_FAILED, "a binlog file is past lockstep's limit of 128 GiB");
}

void binlog_place_save(const BinlogPlace *place, GString *out)
{
    g_string_truncate(out, 0);
    bytes_put_be(out, place->file, 4);
    bytes_put_be(out, place->offset, 5);
    bytes_put_be(out, place->created, 4);
    bytes_put_be(out, place->server, 8);
    gtids_save(place->gtids, out);
}

Value binlog_token(const GString *spellings, const GString *saved_place, Arena *arena)
{
    size_t size = 2 + spellings->len + saved_place->len;
    char *token = arena_alloc(arena, size);
    store_be(token, spellings->len, 2);
    memcpy(mempcpy(token + 2, spellings->str, spellings->len), saved_place->str, saved_place->len);
    return value_of(token, size);
}

bool binlog_token_read(Value token, Value *spellings, BinlogPlace *place, GError **error)
{
    Cursor cursor = cursor_over(token.size ? token.data : "", token.size);
    Cursor part = cursor_part(&cursor, cursor_be(&cursor, 2));
    *spellings = value_of(part.next, cursor_left(&part));
    place->file = cursor_be(&cursor, 4);
    place->offset = cursor_be(&cursor, 5);
    place->created = cursor_be(&cursor, 4);
    place->server = cursor_be(&cursor, 8);
    place->gtids = gtids_new();
    gtids_load(place->gtids, &cursor);
    return !cursor.overrun ||
           error_set(error, ERROR_GAP, "the trail's position is not one in a binlog");
}
