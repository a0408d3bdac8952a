"""The `sql` source and probe. Each kind of database has one file here."""
