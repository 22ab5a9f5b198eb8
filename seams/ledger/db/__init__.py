"""What every feature of the ledger stands on: engines, transactions, statements, paging and migrations."""
