#include "drivers/mysql/binlog/gtid.h"

enum {
    MARIADB_STANDALONE = 1,
    MARIADB_GROUP_COMMIT = 2,
    MARIADB_PREPARED_XA = 64,
    MARIADB_COMPLETED_XA = 128,
    MARIADB_TENTATIVE_ALTER = 2 | 8, /* in the extra flags */
    DOMAIN_SIZE = 4,
    TIME_BITS = 55,
};

/* The fields of a tagged event, as far as they matter. */
enum {
    TAGGED_UUID = 1,
    TAGGED_NUMBER = 2,
    TAGGED_TAG = 3,
    TAGGED_TIME = 6,
};

GArray *gtids_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(GtidRange));
}

static GtidRange *range_at(const GArray *set, unsigned index)
{
    return &g_array_index(set, GtidRange, index);
}

static int compare_origins(const GtidRange *a, const GtidRange *b)
{
    return memcmp(&a->origin, &b->origin, sizeof a->origin);
}

/* The set stays sorted, and no two ranges touch. */
void gtids_add(GArray *set, const GtidRange *range, bool mariadb)
{
    unsigned at = 0;
    int order = 1;
    for (; at < set->len; at++) {
        order = compare_origins(range_at(set, at), range);
        if (order > 0 || (!order && (mariadb || range_at(set, at)->last + 1 >= range->first)))
            break;
    }
    if (at == set->len || order || (!mariadb && range->last + 1 < range_at(set, at)->first)) {
        g_array_insert_vals(set, at, range, 1);
        return;
    }
    GtidRange *found = range_at(set, at);
    found->first = mariadb ? range->first : MIN(found->first, range->first);
    found->last = mariadb ? range->last : MAX(found->last, range->last);
    while (at + 1 < set->len && !compare_origins(found, found + 1) &&
           found[1].first <= found->last + 1) {
        found->last = MAX(found->last, found[1].last);
        g_array_remove_index(set, at + 1);
    }
}

bool gtids_contain(const GArray *set, const GtidRange *range, bool mariadb)
{
    for (unsigned i = 0; i < set->len; i++) {
        const GtidRange *held = range_at(set, i);
        if (held->last >= range->last &&
            (mariadb ? held->first == range->first : held->first <= range->first) &&
            !compare_origins(held, range))
            return true;
    }
    return false;
}

/* "domain-server-number" */
static bool parse_mariadb(GArray *set, const char *text)
{
    g_auto(GStrv) parts = g_strsplit(text, "-", -1);
    guint64 numbers[3];
    for (unsigned i = 0; i < G_N_ELEMENTS(numbers); i++)
        if (!parts[i] ||
            !g_ascii_string_to_unsigned(parts[i], 10, 0, G_MAXUINT64, numbers + i, NULL))
            return false;
    GtidRange range = {.first = numbers[1], .last = numbers[2]};
    store_be(range.origin.uuid, numbers[0], DOMAIN_SIZE);
    gtids_add(set, &range, true);
    return true;
}

/* "uuid:1-5:7:tag:1-2" */
static bool parse_mysql(GArray *set, const char *text)
{
    g_auto(GStrv) parts = g_strsplit(text, ":", -1);
    if (!g_uuid_string_is_valid(parts[0]))
        return false;
    GtidRange range = {0};
    for (unsigned i = 0; i < GTID_UUID_SIZE; i++, text += 2) {
        text += *text == '-';
        range.origin.uuid[i] = g_ascii_xdigit_value(text[0]) * 16 + g_ascii_xdigit_value(text[1]);
    }
    for (char **part = parts + 1, *rest; *part; part++) {
        if (!g_ascii_isdigit(**part)) {
            strncpy(range.origin.tag, *part, GTID_TAG_LIMIT);
            continue;
        }
        range.first = g_ascii_strtoull(*part, &rest, 10);
        range.last = *rest == '-' ? g_ascii_strtoull(rest + 1, &rest, 10) : range.first;
        if (*rest)
            return false;
        gtids_add(set, &range, false);
    }
    return true;
}

bool gtids_parse(GArray *set, const char *text, bool mariadb, GError **error)
{
    g_auto(GStrv) items = g_strsplit_set(text, ", \n", -1);
    for (char **item = items; *item; item++)
        if (**item && !(mariadb ? parse_mariadb : parse_mysql)(set, *item))
            return error_set(error, ERROR_FAILED, "cannot read the source's GTID set %s", text);
    return true;
}

void gtids_save(const GArray *set, GString *out)
{
    for (unsigned i = 0; i < set->len; i++) {
        const GtidRange *range = range_at(set, i);
        bytes_put(out, &range->origin, GTID_UUID_SIZE + strlen(range->origin.tag) + 1);
        bytes_put_be(out, range->first, 8);
        bytes_put_be(out, range->last, 8);
    }
}

void gtids_load(GArray *set, Cursor *saved)
{
    while (cursor_left(saved)) {
        GtidRange range = {0};
        for (unsigned i = 0; i < GTID_UUID_SIZE; i++)
            range.origin.uuid[i] = cursor_be(saved, 1);
        strncpy(range.origin.tag, cursor_string(saved), GTID_TAG_LIMIT);
        range.first = cursor_be(saved, 8);
        range.last = cursor_be(saved, 8);
        g_array_append_val(set, range);
    }
}

/* Servers before 8.3 know only the form without tags. */
void gtids_append_for_mysql(const GArray *set, GString *out)
{
    uint64_t origins = 0;
    bool tagged = false;
    for (unsigned i = 0; i < set->len; i++) {
        origins += !i || compare_origins(range_at(set, i - 1), range_at(set, i));
        tagged |= range_at(set, i)->origin.tag[0] != '\0';
    }
    bytes_put_le(out, tagged ? 1ULL << 56 | origins << 8 | 1 : origins, 8);
    for (unsigned i = 0, end = 0; i < set->len;) {
        const GtidRange *range = range_at(set, i);
        while (end < set->len && !compare_origins(range, range_at(set, end)))
            end++;
        bytes_put(out, range->origin.uuid, GTID_UUID_SIZE);
        if (tagged) {
            bytes_put_le(out, strlen(range->origin.tag) << 1, 1);
            g_string_append(out, range->origin.tag);
        }
        bytes_put_le(out, end - i, 8);
        for (; i < end; i++) {
            bytes_put_le(out, range_at(set, i)->first, 8);
            bytes_put_le(out, range_at(set, i)->last + 1, 8);
        }
    }
}

void gtids_append_for_mariadb(const GArray *set, GString *out)
{
    for (unsigned i = 0; i < set->len; i++) {
        const GtidRange *range = range_at(set, i);
        g_string_append_printf(
            out, "%s%" G_GUINT64_FORMAT "-%" G_GUINT64_FORMAT "-%" G_GUINT64_FORMAT, i ? "," : "",
            load_be(range->origin.uuid, DOMAIN_SIZE), range->first, range->last);
    }
}

/* The low bits of the first byte that are set count the bytes that follow. */
static uint64_t cursor_varint(Cursor *cursor)
{
    unsigned first = cursor_le(cursor, 1), more = __builtin_ctz(~first);
    uint64_t rest = cursor_le(cursor, more);
    return more == 8 ? rest : rest << (7 - more) | first >> (more + 1);
}

/* A version, a size and the last field that a reader must know; then numbered fields, in order. */
static void read_tagged(Cursor *body, GtidEvent *event)
{
    for (unsigned i = 0; i < 3; i++)
        cursor_varint(body);
    while (!event->time && !body->overrun) {
        uint64_t field = cursor_varint(body), number = cursor_varint(body);
        if (field == TAGGED_UUID) {
            for (unsigned i = 0; i < GTID_UUID_SIZE; i++)
                event->id.origin.uuid[i] = i ? cursor_varint(body) : number;
        } else if (field == TAGGED_NUMBER) {
            event->id.first = event->id.last = number >> 1; /* the low bit is a sign */
        } else if (field == TAGGED_TAG) {
            Cursor tag = cursor_part(body, number);
            memcpy(event->id.origin.tag, tag.next, MIN(cursor_left(&tag), GTID_TAG_LIMIT));
        } else if (field >= TAGGED_TIME) {
            event->time = field == TAGGED_TIME ? (int64_t)(number & ((1ULL << TIME_BITS) - 1)) : 0;
            return;
        }
    }
}

bool gtid_event_read(BinlogEventType type, uint32_t server, Cursor body, GtidEvent *event)
{
    *event = (GtidEvent){.anonymous = type == BINLOG_ANONYMOUS_GTID};
    if (type == BINLOG_TAGGED_GTID) {
        read_tagged(&body, event);
    } else if (type == BINLOG_MARIADB_GTID) {
        event->id.first = server;
        event->id.last = cursor_le(&body, 8);
        store_be(event->id.origin.uuid, cursor_le(&body, DOMAIN_SIZE), DOMAIN_SIZE);
        unsigned flags = cursor_le(&body, 1);
        event->open = !(flags & MARIADB_STANDALONE);
        event->xa = flags & MARIADB_PREPARED_XA;
        Cursor extra = body;
        cursor_take(&extra, flags & MARIADB_GROUP_COMMIT ? 8 : 0);
        event->tentative = !(flags & (MARIADB_PREPARED_XA | MARIADB_COMPLETED_XA)) &&
                           cursor_le(&extra, 1) & MARIADB_TENTATIVE_ALTER;
    } else {
        const char *flags_and_uuid = cursor_take(&body, 1 + GTID_UUID_SIZE);
        if (flags_and_uuid)
            memcpy(event->id.origin.uuid, flags_and_uuid + 1, GTID_UUID_SIZE);
        event->id.first = event->id.last = cursor_le(&body, 8);
        cursor_take(&body, 1 + 8 + 8); /* the logical clock */
        event->time = (int64_t)(cursor_le(&body, 7) & ((1ULL << TIME_BITS) - 1));
    }
    return !body.overrun;
}
