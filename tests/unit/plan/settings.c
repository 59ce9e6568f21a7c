/* What the files of groups and Manager say beside their tables. */
#include "fixture.h"
#include "plan/rule.h"

#define E "EXTRACT e\n"
#define R "REPLICAT r\n"
#define T "TABLE s.t;\n"
#define M "MAP s.t, TARGET s.t;\n"
#define ITEM(array, type, i) (&g_array_index(array, type, i))
#define assert_equal(a, b) g_assert_cmpint(a, ==, b)
#define assert_text(a, b) g_assert_cmpstr(a, ==, b)

static Group *read_text(const char *text, GError **error)
{
    g_autofree char *path = write_bytes("dirprm/g.prm", text, -1);
    return group_read(path, g_str_has_prefix(text, R) ? GROUP_REPLICAT : GROUP_EXTRACT, error);
}

static Group *read_good(const char *text)
{
    g_autoptr(GError) error = NULL;
    Group *group = read_text(text, &error);
    g_assert_no_error(error);
    return group;
}

static const Rule *rule_at(const Group *group, unsigned i)
{
    return group->rules->pdata[i];
}

static void test_extract(void)
{
    g_autoptr(Group) group = read_good(
        E "setenv (NLS_LANG= SIMPLIFIED CHINESE_CHINA.AL32UTF8)\nsetenv X=/a/b\nGETENV(Y)\n"
          "userid c##gg@host:1521/svc password #1x\nCOMMENT it's \"fine\n"
          "RMTTRAIL ./dirdat/aa, FORMAT RELEASE 12.2\nRMTHOST one MGRPORT 7810 COMPRESS ENCRYPT "
          "AES192, KEYNAME k\n"
          "TRANLOGOPTIONS ALTARCHIVELOGDEST PRIMARY INSTANCE a /x, INTEGRATEDPARAMS (a 1, b 2)\n"
          "TABLE pdb.s.a;\nIGNOREDELETES\nGETTRUNCATES\nRMTHOST two, TIMEOUT 30\nRMTTRAIL "
          "./dirdat/aa\n"
          "TABLE s.b;\nGETDELETES\nEXTTRAIL D:\\dir\\x\nTABLE PDB.s.c;\n"
          "REPORTCOUNT EVERY 5 MINUTES, RATE\nREPORTROLLOVER AT 01:30 ON SUNDAY\n"
          "SQLEXEC 'select ' &\n '1' EVERY 2 HOURS\nEND 2030-01-02:03:04\nBEGIN 2030-01-02\n"
          "DDL &\nINCLUDE MAPPED OBJTYPE 'table' &\nEXCLUDE OBJNAME s.x* OPTYPE "
          "drop\n");
    const Settings *settings = group->settings;
    assert_text(ITEM(settings->variables, Variable, 0)->value, "SIMPLIFIED CHINESE_CHINA.AL32UTF8");
    assert_text(ITEM(settings->variables, Variable, 1)->value, "/a/b");
    assert_text(ITEM(settings->variables, Variable, 2)->value, NULL);
    assert_text(settings->login.user, "c##gg@host:1521/svc");
    assert_text(settings->login.password, "#1x");

    const Output *outputs = ITEM(settings->outputs, Output, 0);
    assert_equal(settings->outputs->len, 3);
    g_assert_true(outputs[0].remote.port == 7810 && outputs[0].remote.compresses);
    g_assert_true(outputs[1].remote.port == 7809 && outputs[1].remote.timeout == 30000000);
    assert_text(outputs[2].name, "D:\\dir\\x");
    for (unsigned i = 0; i < 3; i++) {
        assert_equal(rule_at(group, i)->output, i);
        assert_equal(rule_at(group, i)->conduct.ignores_deletes, i == 1);
        assert_equal(rule_at(group, i)->conduct.gets_truncates, i > 0);
    }

    assert_equal(settings->reports.count_interval, 300000000);
    assert_text(ITEM(settings->timed_sql, TimedSql, 0)->sql, "select 1");
    assert_equal(ITEM(settings->timed_sql, TimedSql, 0)->interval, 7200000000);
    /* The zone is two hours ahead of UTC, and that day is a Wednesday. */
    assert_equal(settings->begin, 1893535200000000);
    assert_equal(settings->end - settings->begin, (3 * 60 + 4) * G_TIME_SPAN_MINUTE);
    int64_t sunday = settings->begin + 4 * G_TIME_SPAN_DAY + 90 * G_TIME_SPAN_MINUTE;
    assert_equal(schedules_next(settings->reports.rollovers, settings->begin), sunday);
    assert_equal(schedules_next(settings->reports.rollovers, sunday), sunday + 7 * G_TIME_SPAN_DAY);

    const DdlClause *clauses = ITEM(settings->ddl.clauses, DdlClause, 0);
    g_assert_true(!clauses[0].excludes && clauses[0].scope == DDL_MAPPED && clauses[1].excludes);
    assert_text(clauses[0].object_type, "TABLE");
    assert_text(clauses[1].operation, "DROP");
    g_assert_true(pattern_matches(clauses[1].object, "s", "xy"));
    assert_equal(settings->notices->len, 8);
}

static void test_replicat(void)
{
    g_autoptr(Group) group = read_good(
        R "DISCARDFILE ./dirrpt/r.dsc,megabytes 2,purge\nBATCHSQL BATCHTRANSOPS 10\n"
          "REPERROR (ORA-00001, discard)\nreperror default transabort, maxretries 3 delaycsecs 50\n"
          "HANDLECOLLISIONS\n" M
          "NOHANDLECOLLISIONS\nREPERROR (-1, IGNORE)\nREPERROR 08006 RETRYOP\n" M
          "REPERROR RESET\n" M "DDLERROR 42p01 IGNORE RETRYOP MAXRETRIES 2 INCLUDE OPTYPE DROP\n");
    const Settings *settings = group->settings;
    g_assert_true(settings->discards.purges && settings->discards.bytes == 2 << 20);
    const Conduct *first = &rule_at(group, 0)->conduct, *second = &rule_at(group, 1)->conduct;
    g_assert_true(first->handles_collisions && !second->handles_collisions);
    assert_equal(error_rules_find(first->error_rules, "1")->action, ACTION_DISCARD);
    assert_equal(error_rules_find(second->error_rules, "1")->action, ACTION_IGNORE);
    assert_equal(error_rules_find(second->error_rules, "08006")->retries, 10);
    assert_equal(error_rules_find(second->error_rules, "DEFAULT")->delay, 500000);
    g_assert_null(rule_at(group, 2)->conduct.error_rules);
    const DdlErrorRule *ddl = ITEM(settings->ddl.errors, DdlErrorRule, 0);
    assert_text(ddl->rule.code, "42P01");
    g_assert_true(ddl->rule.action == ACTION_IGNORE && ddl->rule.retries == 2 &&
                  ddl->clauses->len == 1);
}

static void test_manager(void)
{
    g_autofree char *path = write_bytes(
        "dirprm/mgr.prm",
        "Port 7810\nuserid a, password b\nAUTOSTART er e*\nAUTORESTART REPLICAT *, WAITSECONDS 3\n"
        "PURGEOLDEXTRACTS ./dirdat/*, NOUSECHECKPOINTS, MINKEEPDAYS 3, MinKeepHours 6\n"
        "ACCESSRULE, PROG *, DENY\nACCESSRULE IPADDR 10.*, PRI 1, ALLOW\nlagcriticalminutes 0\n",
        -1);
    g_autoptr(Settings) settings = settings_read(path, FILE_MANAGER, NULL);
    const ManagerSettings *manager = &settings->manager;
    g_assert_true(manager->port == 7810 && manager->lag_critical == 0 && manager->lag_info == -1);
    assert_text(ITEM(manager->starts, StartRule, 0)->groups, "E*");
    const StartRule *restart = ITEM(manager->restarts, StartRule, 0);
    g_assert_true(!restart->extracts && restart->replicats && restart->retries == 2 &&
                  restart->wait == 3000000);
    const PurgeRule *purge = ITEM(manager->purges, PurgeRule, 0);
    g_assert_true(!purge->uses_checkpoints && purge->keep_time == 6 * G_TIME_SPAN_HOUR);
    const AccessRule *access = ITEM(manager->access, AccessRule, 0);
    g_assert_true(access[0].allows && !access[1].allows);
    assert_text(access[0].address, "10.*");
}

#define STARS "*********"

static void test_echo_has_no_passwords(void)
{
    static const char *const cases[][2] = {
        {"userid gg, password gg", "userid gg, password " STARS},
        {"USERID a PASSWORD &\n 'x y' -- or PASSWORD old",
         "USERID a PASSWORD &\n " STARS " -- or PASSWORD " STARS},
        {"USERID a, PASSWORD, xyz", "USERID a, PASSWORD, " STARS},
        {"USERID a/x@y@orcl", "USERID a/" STARS "@orcl"},
        {"SOURCEDB postgres://a:a@h/d?sslpassword=x&b=1",
         "SOURCEDB postgres://a:" STARS "@h/d?sslpassword=" STARS "&b=1"},
        {"SETENV (PGPASSWORD = x&y z)", "SETENV (PGPASSWORD = " STARS ")"},
        {"TRANLOGOPTIONS ASMUSER a, ASMPASSWORD x", "TRANLOGOPTIONS ASMUSER a, ASMPASSWORD " STARS},
        {"MACRO #m PARAMS (#p) BEGIN USERID a PASSWORD #p END;\n#m(xyz)",
         "MACRO #m PARAMS (#p) BEGIN USERID a PASSWORD " STARS " END;\n#m(" STARS ")"},
        {"MACRO #m PARAMS (#p) BEGIN PASSWORD #p END;\n#m(xyz) -- PASSWORD xyz",
         "MACRO #m PARAMS (#p) BEGIN PASSWORD " STARS " END;\n#m(" STARS ") -- PASSWORD " STARS},
        {"MACRO #m PARAMS (#p) BEGIN SOURCEDB postgres://a:#p@h END;\n#m(x%40y)",
         "MACRO #m PARAMS (#p) BEGIN SOURCEDB postgres://a:" STARS "@h END;\n#m(" STARS ")"},
        {"MACRO #m PARAMS (#p) BEGIN TRANLOGOPTIONS ASMPASSWORD #p END;\n#m(xyz)",
         "MACRO #m PARAMS (#p) BEGIN TRANLOGOPTIONS ASMPASSWORD " STARS " END;\n#m(" STARS ")"},
        {"SETENV (DB_PASS = xyz)", "SETENV (DB_PASS = " STARS ")"},
        {"NOLIST\nGETINSERTS\nLIST\nTABLE s.password, COLSEXCEPT (password, a);",
         "NOLIST\nTABLE s.password, COLSEXCEPT (password, a);"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strconcat(E T, cases[i][0], NULL);
        g_autofree char *expected = g_strconcat(E T, cases[i][1], "\n", NULL);
        g_autoptr(Group) group = read_good(text);
        assert_text(group->settings->echo->str, expected);
    }
}

static void test_refused(void)
{
    static const char *const cases[][2] = {
        {E "GETTRUNCTAES\nTABEL s.a,\n KEYCOLS (a);\nSETENV (A='\n#no\nPORT 1\n" T,
         "*line 2: *mean GETTRUNCATES?\n*line 3: *mean TABLE?\n*line 5: the quote*line 6: macro "
         "#no*"
         "line 7: PORT belongs in another kind of file: Manager"},
        {E "SEQUENCE\ns.*;\n" T, "*line 2: SEQUENCE is not supported\nhint: *on the target"},
        {E "TRANLOGOPTIONS DBLOGREADER EXCLUDEUSER a",
         "*TRANLOGOPTIONS EXCLUDEUSER is not supported*"},
        {E "TRANLOGOPTIONS BUFSIZE EXCLUDETAG 00", "*EXCLUDETAG is not supported*"},
        {E "TRANLOGOPTIONS SOMETHING", "*SOMETHING is not an option of TRANLOGOPTIONS*"},
        {E "RMTHOST h, MGRPROT 1", "*did you mean MGRPORT?"},
        {E "RMTHOST h, MGRPORT 65536", "*MGRPORT needs a whole number from 1 to 65535*"},
        {E "RMTTRAIL aa\n" T, "*line 2: aa is remote, but the file has no RMTHOST"},
        {E "USERID a, PASSWORD x,hunter2", "*USERID is followed by more*"},
        {E "USERID a, PASSWORD hunter2, ENCRYPTKEY DEFAULT",
         "*ENCRYPTKEY is not supported*USERIDALIAS"},
        {E "SOURCEDB postgres://a:hunter2/x@h/d", "*line 2: cannot tell where the password*"},
        {E "SETENV (A=\u201cb\u201d)", "*straight quotes*"},
        {E "TABLE a.s.t;\nTABLE b.s.t;", "*line 3: *a second container is not supported*"},
        {E "PASSTHRU\nIGNOREDELETES\n" T, "*line 4: PASSTHRU would pass on*"},
        {E "SOURCEDEFS a.def OVERRIDE", "*SOURCEDEFS OVERRIDE is not supported*"},
        {E "END 2030-02-30", "*END needs a date*"},
        {E "REPORT AT 24:00", "*REPORT needs a time from*"},
        {E "DDL OBJTYPE TABLE", "*OBJTYPE needs INCLUDE or EXCLUDE before it*"},
        {E "DDL EXCLUDE OBJNAME \"s.*\"", "*without quotes around both*"},
        {R "BATCHSQL IGNOREDELETES", "*line 2: IGNOREDELETES needs a line of its own"},
        {R "REPERROR (1, DISCRAD)", "*did you mean DISCARD?"},
        {R "REPERROR (duplicate, IGNORE)", "*needs an error's number*"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(read_text(cases[i][0], &error));
        assert_error(error, ERROR_FAILED, cases[i][1]);
        g_assert_null(strstr(error->message, "hunter2"));
    }
}

int main(int argc, char **argv)
{
    g_setenv("TZ", "EET-2", TRUE);
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/settings/extract", test_extract);
    g_test_add_func("/settings/replicat", test_replicat);
    g_test_add_func("/settings/manager", test_manager);
    g_test_add_func("/settings/echo-has-no-passwords", test_echo_has_no_passwords);
    g_test_add_func("/settings/refused", test_refused);
    return run_tests_in_home();
}
