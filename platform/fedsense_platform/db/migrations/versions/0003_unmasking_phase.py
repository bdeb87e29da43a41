"""Unmasking becomes a phase. Until now such a round was stored as closed."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.execute(
        "UPDATE rounds SET phase = 'unmasking' "
        "WHERE phase = 'closed' AND receipts > 0 "
        "AND (answers_awaited IS NULL OR answers_awaited > 0) "
        "AND EXISTS (SELECT 1 FROM masked_seats "
        "WHERE masked_seats.task_id = rounds.task_id AND masked_seats.round = rounds.number)"
    )
