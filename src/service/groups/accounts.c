#include "service/groups/accounts.h"

struct Account {
    Counter *counter;
    Tally open, committed;
    bool is_open, is_committed; /* it is in that list */
};

struct Accounts {
    GPtrArray *all, *open, *committed;
};

Accounts *accounts_new(void)
{
    Accounts accounts = {g_ptr_array_new_with_free_func(g_free), g_ptr_array_new(),
                         g_ptr_array_new()};
    return g_memdup2(&accounts, sizeof accounts);
}

void accounts_free(Accounts *accounts)
{
    g_ptr_array_unref(accounts->all);
    g_ptr_array_unref(accounts->open);
    g_ptr_array_unref(accounts->committed);
    g_free(accounts);
}

Account *accounts_add(Accounts *accounts, Counter *counter)
{
    Account *account = g_memdup2(&(Account){.counter = counter}, sizeof *account);
    g_ptr_array_add(accounts->all, account);
    return account;
}

Tally *accounts_charge(Accounts *accounts, Account *account)
{
    if (!account->is_open)
        g_ptr_array_add(accounts->open, account);
    account->is_open = true;
    return &account->open;
}

void accounts_end_transaction(Accounts *accounts, bool committed)
{
    for (unsigned i = 0; i < accounts->open->len; i++) {
        Account *account = accounts->open->pdata[i];
        if (committed) {
            tally_add(&account->committed, &account->open);
            if (!account->is_committed)
                g_ptr_array_add(accounts->committed, account);
            account->is_committed = true;
        }
        account->open = (Tally){0};
        account->is_open = false;
    }
    g_ptr_array_set_size(accounts->open, 0);
}

GArray *accounts_take(Accounts *accounts)
{
    GArray *taken = g_array_new(FALSE, FALSE, sizeof(Account));
    for (unsigned i = 0; i < accounts->committed->len; i++) {
        Account *account = accounts->committed->pdata[i];
        g_array_append_vals(taken, account, 1);
        account->committed = (Tally){0};
        account->is_committed = false;
    }
    g_ptr_array_set_size(accounts->committed, 0);
    return taken;
}

void accounts_count(GroupRun *run, const GArray *taken)
{
    for (unsigned i = 0; i < taken->len; i++) {
        const Account *account = &g_array_index(taken, Account, i);
        group_count(run, account->counter, &account->committed);
    }
}
