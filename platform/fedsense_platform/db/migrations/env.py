"""Runs migrations on the connection that `Database.migrate` hands over."""

from alembic import context

from fedsense_platform.db.tables import Table

context.configure(context.config.attributes["connection"], target_metadata=Table.metadata)
with context.begin_transaction():
    context.run_migrations()
