"""Invitations with a label, an expiry and a number of uses, and the removal of members."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    # The links that exist get no limit and no expiry, since they were given out without either.
    for column in (
        sa.Column("label", sa.String(), nullable=False, server_default=""),
        sa.Column("uses", sa.Integer(), nullable=True),
        sa.Column("used", sa.Integer(), nullable=False, server_default="0"),
        sa.Column("expires_at", sa.Double(), nullable=True),
    ):
        op.add_column("invitations", column)
    op.execute(
        "UPDATE invitations SET used = (SELECT count(*) FROM members "
        "WHERE members.task_id = invitations.task_id AND members.invitation_id = invitations.id)"
    )
    op.add_column("members", sa.Column("removed_at", sa.Double(), nullable=True))
    op.create_table(
        "removals",
        sa.Column("task_id", sa.Integer(), nullable=False),
        sa.Column("round", sa.Integer(), nullable=False),
        sa.Column("address", sa.String(length=42), nullable=False),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("fk_removals_task_id")),
        sa.PrimaryKeyConstraint("task_id", "round", "address", name=op.f("pk_removals")),
    )
