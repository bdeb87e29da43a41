"""What it takes to recover from a lost block, a restore or a failed round."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "transactions",
        sa.Column("nonce", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("block", sa.BigInteger(), nullable=True),
        sa.Column("recipient", sa.String(length=42), nullable=True),
        sa.Column("gas", sa.BigInteger(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("nonce", name=op.f("pk_transactions")),
    )
    for table, flag in (
        ("deployment", "was_rolled_back"),
        ("tasks", "is_topping_up"),
        ("tasks", "was_restored"),
        ("members", "is_unresponsive"),
        ("members", "is_from_backup"),
    ):
        op.add_column(
            table, sa.Column(flag, sa.Boolean(), nullable=False, server_default=sa.false())
        )
    op.add_column("deployment", sa.Column("key_seed", sa.LargeBinary(), nullable=True))
    op.add_column("tasks", sa.Column("failure", sa.String(), nullable=True))
    op.add_column("tasks", sa.Column("auditors", sa.JSON(), nullable=True))
    op.add_column("tasks", sa.Column("recall", sa.String(length=32), nullable=True))
    op.add_column("members", sa.Column("recall_answered_at", sa.Double(), nullable=True))
    op.add_column("members", sa.Column("recalled_receipt", sa.LargeBinary(), nullable=True))
    op.execute(
        "UPDATE tasks SET failure = note "
        "WHERE note LIKE 'the rules failed on round%' AND status NOT IN ('stopped', 'halted')"
    )
