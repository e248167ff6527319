"""The database: its connections, tables, migrations and backups."""
