"""Changes to the ledger. Each public function is, or is part of, one transaction."""
