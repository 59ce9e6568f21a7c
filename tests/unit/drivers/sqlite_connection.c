/* Opening files, plain SQL, locks, durability and a full disk. */
#include "sqlite_fixture.h"

static bool run(Fixture *f, const char *sql)
{
    return f->driver->sql->query(f->connection, sql, NULL, NULL, &f->error);
}

TEST(a_missing_file_is_not_created)
{
    assert_fails(open_as(f, OPEN_READ), ERROR_FAILED, "*target.db: no such file\nhint: *");
    assert_ok(open_as(f, OPEN_INSPECT));
    g_autoptr(Catalog) catalog = f->driver->catalog->read(f->connection, &f->error);
    g_assert_cmpuint(catalog->tables->len, ==, 0);
    g_assert_false(g_file_test(f->path, G_FILE_TEST_EXISTS));

    g_autofree char *identity = g_strdup(f->connection->identity);
    assert_ok(open_as(f, OPEN_WRITE));
    g_assert_cmpstr(f->connection->identity, ==, identity);
    assert_query("PRAGMA journal_mode", "wal");
}

TEST(inspecting_changes_nothing)
{
    g_free(query(f, "PRAGMA journal_mode = WAL; CREATE TABLE t (a)"));
    g_clear_pointer(&f->db, sqlite3_close);
    assert_ok(open_as(f, OPEN_INSPECT));
    assert_fails(run(f, "DROP TABLE t"), ERROR_FAILED, "*readonly*");
}

TEST(another_kind_of_file_is_left_alone)
{
    g_file_set_contents(f->path, "id,name\n1,Ann\n", -1, NULL);
    for (OpenMode mode = OPEN_READ; mode <= OPEN_WRITE; mode++)
        assert_fails(open_as(f, mode), ERROR_FAILED, "*not a SQLite database*hint: *");
    g_autofree char *text = NULL;
    g_file_get_contents(f->path, &text, NULL, NULL);
    g_assert_cmpstr(text, ==, "id,name\n1,Ann\n");
}

TEST(parameters_bind_by_number)
{
    start_with(f, "CREATE TABLE lockstep_x (n BIGINT); INSERT INTO lockstep_x VALUES (7)");
    g_autoptr(GPtrArray) rows = rows_new();
    assert_ok(f->driver->sql->query(f->connection,
                                    "SELECT $3, $1, NULL, $3 FROM lockstep_x WHERE n = $2",
                                    STRINGS("one", "7", "three"), rows, &f->error));
    g_assert_cmpstrv(rows->pdata[0], STRINGS("three", "one", "", "three"));
    assert_fails(run(f, "SELECT \"absent\" FROM lockstep_x"), ERROR_FAILED, "no such column*");

    bool has;
    assert_ok(f->driver->sql->has_own_table(f->connection, "x", &has, &f->error) && has);
    assert_ok(f->driver->sql->has_own_table(f->connection, "y", &has, &f->error) && !has);
}

TEST(a_text_may_have_any_number_of_statements)
{
    start_with(f, "CREATE TABLE t (a)");
    assert_ok(run(f, "-- none") && run(f, "INSERT INTO t VALUES (1); INSERT INTO t VALUES (2); "));
    assert_query("SELECT a FROM t", "1;2");
}

TEST(a_path_that_is_too_long_is_named)
{
    g_autofree char *name = g_strnfill(250, 'n'),
                    *url = g_strdup_printf("sqlite:%s/%s/%s", f->folder, name, name);
    g_autoptr(Endpoint) endpoint = endpoint_parse(url, NULL);
    assert_fails(connection_open(endpoint, OPEN_WRITE, f->stop, &f->error), ERROR_FAILED,
                 "*a path of at most 504 bytes*");
}

static gpointer trigger_soon(gpointer stop)
{
    g_usleep(50000);
    stop_trigger(stop);
    return NULL;
}

TEST(a_stop_ends_a_wait_and_a_long_statement)
{
    start_with(f, "");
    g_free(query(f, "BEGIN IMMEDIATE"));
    GThread *thread = g_thread_new(NULL, trigger_soon, f->stop);
    assert_fails(f->driver->sql->begin(f->connection, &f->error), ERROR_STOPPED, "*");
    g_thread_join(thread);
    assert_fails(run(f, "WITH n(i) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT max(i) FROM n"),
                 ERROR_STOPPED, "*");
}

TEST(a_reader_does_not_block_the_writer)
{
    start_with(f, "CREATE TABLE t (a)");
    assert_query("BEGIN; SELECT count(*) FROM t", "0");
    assert_ok(f->driver->sql->begin(f->connection, &f->error) &&
              run(f, "INSERT INTO t VALUES (1)") &&
              f->driver->sql->commit(f->connection, COMMIT_DURABLE, &f->error));
    assert_query("COMMIT; SELECT count(*) FROM t", "1");
}

/* A layer over SQLite's files that tells whether the log has writes that are not synced. */
static sqlite3_vfs *real_vfs;
static sqlite3_io_methods real_methods, log_methods;
static bool log_is_dirty;

static int log_write(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset)
{
    log_is_dirty = true;
    return real_methods.xWrite(file, data, size, offset);
}

static int log_sync(sqlite3_file *file, int flags)
{
    log_is_dirty = false;
    return real_methods.xSync(file, flags);
}

static int open_watched(sqlite3_vfs *vfs G_GNUC_UNUSED, const char *name, sqlite3_file *file,
                        int flags, int *granted)
{
    int code = real_vfs->xOpen(real_vfs, name, file, flags, granted);
    if (code == SQLITE_OK && (flags & SQLITE_OPEN_WAL)) {
        real_methods = log_methods = *file->pMethods;
        log_methods.xWrite = log_write;
        log_methods.xSync = log_sync;
        file->pMethods = &log_methods;
    }
    return code;
}

TEST(a_durable_commit_syncs_all_before_it)
{
    static sqlite3_vfs watched;
    real_vfs = sqlite3_vfs_find(NULL);
    watched = *real_vfs;
    watched.zName = "watched";
    watched.xOpen = open_watched;
    sqlite3_vfs_register(&watched, true);
    assert_ok(open_as(f, OPEN_WRITE));
    sqlite3_vfs_register(real_vfs, true);

    const SqlOps *sql = f->driver->sql;
    assert_ok(sql->begin(f->connection, &f->error) && run(f, "CREATE TABLE t (a)") &&
              sql->commit(f->connection, COMMIT_LAZY, &f->error));
    g_assert_true(log_is_dirty);
    assert_ok(sql->begin(f->connection, &f->error) &&
              sql->commit(f->connection, COMMIT_DURABLE, &f->error));
    g_assert_false(log_is_dirty);
}

TEST(a_full_disk_does_not_commit_half)
{
    start_with(f, "CREATE TABLE t (a)");
    assert_ok(run(f, "PRAGMA max_page_count = 10") &&
              f->driver->sql->begin(f->connection, &f->error) &&
              run(f, "INSERT INTO t VALUES (1)"));
    assert_fails(run(f, "INSERT INTO t VALUES (zeroblob(100000))"), ERROR_NO_SPACE,
                 "*target.db*hint: free some space*");
    assert_fails(run(f, "INSERT INTO t VALUES (2)"), ERROR_NO_SPACE,
                 "*rolled the transaction back*");
    assert_fails(f->driver->sql->commit(f->connection, COMMIT_DURABLE, &f->error), ERROR_NO_SPACE,
                 "*rolled the transaction back*");
    assert_ok(f->driver->sql->rollback(f->connection, &f->error));
    assert_query("SELECT count(*) FROM t", "0");
}

TEST(a_removed_file_is_noticed)
{
    assert_ok(open_as(f, OPEN_WRITE) && run(f, "CREATE TABLE t (a)"));
    for (const char *const *suffix = STRINGS("", "-wal", "-shm"); *suffix; suffix++) {
        g_autofree char *path = g_strconcat(f->path, *suffix, NULL);
        g_assert_cmpint(g_remove(path), ==, 0);
    }
    assert_fails(f->driver->sql->commit(f->connection, COMMIT_DURABLE, &f->error), ERROR_FAILED,
                 "*was removed or replaced*");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD_TEST(a_missing_file_is_not_created);
    ADD_TEST(inspecting_changes_nothing);
    ADD_TEST(another_kind_of_file_is_left_alone);
    ADD_TEST(parameters_bind_by_number);
    ADD_TEST(a_text_may_have_any_number_of_statements);
    ADD_TEST(a_path_that_is_too_long_is_named);
    ADD_TEST(a_stop_ends_a_wait_and_a_long_statement);
    ADD_TEST(a_reader_does_not_block_the_writer);
    ADD_TEST(a_durable_commit_syncs_all_before_it);
    ADD_TEST(a_full_disk_does_not_commit_half);
    ADD_TEST(a_removed_file_is_noticed);
    return g_test_run();
}
