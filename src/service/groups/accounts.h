/* Counts a trail's changes for a group's statistics, one transaction at a time, so that those which
 * are abandoned do not count. For one thread. */
#pragma once

#include "service/groups/group.h"

typedef struct Accounts Accounts;
typedef struct Account Account;

Accounts *accounts_new(void);
void accounts_free(Accounts *accounts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Accounts, accounts_free)

/* It lasts as long as the Accounts. */
Account *accounts_add(Accounts *accounts, Counter *counter);
/* What the open transaction has added to the account, for the caller to raise. */
Tally *accounts_charge(Accounts *accounts, Account *account);
void accounts_end_transaction(Accounts *accounts, bool committed);
/* Takes out what has been committed, as an array for accounts_count. */
GArray *accounts_take(Accounts *accounts);
void accounts_count(GroupRun *run, const GArray *taken);
