"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "deployment",
        sa.Column("contract", sa.String(length=42), nullable=False),
        sa.Column("chain_id", sa.BigInteger(), nullable=False),
        sa.Column("coordinator", sa.String(length=42), nullable=False),
        sa.Column("mints", sa.Boolean(), nullable=False),
        sa.Column("last_block", sa.BigInteger(), nullable=False),
        sa.Column("last_block_hash", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("contract", name=op.f("pk_deployment")),
    )
    op.create_table(
        "objects",
        sa.Column("cid", sa.String(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("is_update", sa.Boolean(), nullable=False),
        sa.Column("pinned_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("cid", name=op.f("pk_objects")),
    )
    op.create_index(op.f("ix_objects_pinned_at"), "objects", ["pinned_at"], unique=False)
    op.create_table(
        "operators",
        sa.Column("address", sa.String(length=42), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("secret", sa.LargeBinary(), nullable=False),
        sa.Column("password_hash", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("address", name=op.f("pk_operators")),
        sa.UniqueConstraint("name", name=op.f("uq_operators_name")),
    )
    op.create_table(
        "api_tokens",
        sa.Column("token_hash", sa.String(length=64), nullable=False),
        sa.Column("operator_address", sa.String(length=42), nullable=False),
        sa.Column("label", sa.String(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["operator_address"], ["operators.address"], name=op.f("fk_api_tokens_operator_address")
        ),
        sa.PrimaryKeyConstraint("token_hash", name=op.f("pk_api_tokens")),
    )
    op.create_table(
        "object_copies",
        sa.Column("cid", sa.String(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["cid"], ["objects.cid"], name=op.f("fk_object_copies_cid")),
        sa.PrimaryKeyConstraint("cid", name=op.f("pk_object_copies")),
    )
    op.create_table(
        "publications",
        sa.Column("spec", sa.String(), nullable=False),
        sa.Column("operator_address", sa.String(length=42), nullable=False),
        sa.Column("task_key", sa.LargeBinary(), nullable=False),
        sa.Column("baseline", sa.Double(), nullable=True),
        sa.Column("metric", sa.String(), nullable=False),
        sa.Column("baseline_name", sa.String(), nullable=False),
        sa.Column("initial_model", sa.String(), nullable=False),
        sa.Column("reference", sa.String(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["operator_address"],
            ["operators.address"],
            name=op.f("fk_publications_operator_address"),
        ),
        sa.PrimaryKeyConstraint("spec", name=op.f("pk_publications")),
    )
    op.create_index(
        op.f("ix_publications_initial_model"), "publications", ["initial_model"], unique=False
    )
    op.create_index(op.f("ix_publications_reference"), "publications", ["reference"], unique=False)
    op.create_table(
        "tickets",
        sa.Column("token_hash", sa.String(length=64), nullable=False),
        sa.Column("operator_address", sa.String(length=42), nullable=False),
        sa.Column("purpose", sa.String(length=32), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["operator_address"], ["operators.address"], name=op.f("fk_tickets_operator_address")
        ),
        sa.PrimaryKeyConstraint("token_hash", name=op.f("pk_tickets")),
    )
    op.create_table(
        "tasks",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("spec", sa.String(), nullable=False),
        sa.Column("operator_address", sa.String(length=42), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("status", sa.String(length=32), nullable=False),
        sa.Column("note", sa.String(), nullable=False),
        sa.Column("rounds", sa.Integer(), nullable=False),
        sa.Column("completed", sa.Integer(), nullable=False),
        sa.Column("settled", sa.Integer(), nullable=False),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("model_root", sa.String(), nullable=False),
        sa.Column("head", sa.String(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("transaction", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(
            ["operator_address"], ["operators.address"], name=op.f("fk_tasks_operator_address")
        ),
        sa.ForeignKeyConstraint(["spec"], ["publications.spec"], name=op.f("fk_tasks_spec")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tasks")),
        sa.UniqueConstraint("spec", name=op.f("uq_tasks_spec")),
    )
    op.create_index(op.f("ix_tasks_due_at"), "tasks", ["due_at"], unique=False)
    op.create_index(op.f("ix_tasks_operator_address"), "tasks", ["operator_address"], unique=False)
    op.create_index(op.f("ix_tasks_status"), "tasks", ["status"], unique=False)
    op.create_table(
        "invitations",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("task_id", sa.Integer(), nullable=False),
        sa.Column("token_hash", sa.String(length=64), nullable=False),
        sa.Column("revoked", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("fk_invitations_task_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_invitations")),
        sa.UniqueConstraint("token_hash", name=op.f("uq_invitations_token_hash")),
    )
    op.create_index(op.f("ix_invitations_task_id"), "invitations", ["task_id"], unique=False)
    op.create_table(
        "rounds",
        sa.Column("task_id", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("phase", sa.String(length=32), nullable=False),
        sa.Column("selected", sa.Integer(), nullable=False),
        sa.Column("awaited", sa.Integer(), nullable=False),
        sa.Column("receipts", sa.Integer(), nullable=False),
        sa.Column("answers_awaited", sa.Integer(), nullable=True),
        sa.Column("opened_at", sa.Double(), nullable=False),
        sa.Column("deadline_at", sa.Double(), nullable=False),
        sa.Column("served_at", sa.Double(), nullable=False),
        sa.Column("lost_seconds", sa.Double(), nullable=False),
        sa.Column("assured", sa.JSON(), nullable=False),
        sa.Column("stages", sa.JSON(), nullable=False),
        sa.Column("report", sa.String(), nullable=True),
        sa.Column("last", sa.Boolean(), nullable=False),
        sa.Column("settled_at", sa.Double(), nullable=True),
        sa.Column("model", sa.String(), nullable=True),
        sa.Column("void", sa.Boolean(), nullable=False),
        sa.Column("accepted", sa.Integer(), nullable=False),
        sa.Column("paid", sa.BigInteger(), nullable=False),
        sa.Column("score", sa.Double(), nullable=True),
        sa.Column("gas_used", sa.BigInteger(), nullable=False),
        sa.Column("transactions", sa.JSON(), nullable=False),
        sa.Column("roster", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("fk_rounds_task_id")),
        sa.PrimaryKeyConstraint("task_id", "number", name=op.f("pk_rounds")),
    )
    op.create_index(op.f("ix_rounds_model"), "rounds", ["model"], unique=False)
    op.create_index(op.f("ix_rounds_report"), "rounds", ["report"], unique=False)
    op.create_table(
        "seats",
        sa.Column("task_id", sa.Integer(), nullable=False),
        sa.Column("round", sa.Integer(), nullable=False),
        sa.Column("address", sa.String(length=42), nullable=False),
        sa.Column("reputation", sa.Integer(), nullable=False),
        sa.Column("passed", sa.Boolean(), nullable=False),
        sa.Column("receipt", sa.LargeBinary(), nullable=True),
        sa.Column("update", sa.String(), nullable=True),
        sa.Column("train_ms", sa.BigInteger(), nullable=False),
        sa.Column("upload_ms", sa.BigInteger(), nullable=False),
        sa.Column("reason", sa.String(length=32), nullable=True),
        sa.Column("pay", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("fk_seats_task_id")),
        sa.PrimaryKeyConstraint("task_id", "round", "address", name=op.f("pk_seats")),
    )
    op.create_index("ix_seats_history", "seats", ["address", "task_id", "round"], unique=False)
    op.create_index(op.f("ix_seats_update"), "seats", ["update"], unique=False)
    op.create_index(
        "ix_seats_verdicts", "seats", ["task_id", "reason", "round", "address"], unique=False
    )
    op.create_table(
        "edges",
        sa.Column("task_id", sa.Integer(), nullable=False),
        sa.Column("address", sa.String(length=42), nullable=False),
        sa.Column("is_dismissed", sa.Boolean(), nullable=False),
        sa.Column("url", sa.String(), nullable=True),
        sa.Column("session_hash", sa.String(length=64), nullable=True),
        sa.Column("report", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("fk_edges_task_id")),
        sa.PrimaryKeyConstraint("task_id", "address", name=op.f("pk_edges")),
    )
    op.create_table(
        "masked_seats",
        sa.Column("task_id", sa.Integer(), nullable=False),
        sa.Column("address", sa.String(length=42), nullable=False),
        sa.Column("round", sa.Integer(), nullable=False),
        sa.Column("group", sa.Integer(), nullable=False),
        sa.Column("key", sa.LargeBinary(), nullable=False),
        sa.Column("shares", sa.LargeBinary(), nullable=True),
        sa.Column("answer", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("fk_masked_seats_task_id")),
        sa.PrimaryKeyConstraint("task_id", "address", name=op.f("pk_masked_seats")),
    )
    op.create_table(
        "members",
        sa.Column("task_id", sa.Integer(), nullable=False),
        sa.Column("address", sa.String(length=42), nullable=False),
        sa.Column("session_hash", sa.String(length=64), nullable=True),
        sa.Column("invitation_id", sa.Integer(), nullable=True),
        sa.Column("joined_at", sa.Double(), nullable=False),
        sa.Column("declaration", sa.LargeBinary(), nullable=True),
        sa.Column("cells_given", sa.Integer(), nullable=True),
        sa.Column("mask_key", sa.LargeBinary(), nullable=True),
        sa.Column("edge", sa.String(length=42), nullable=True),
        sa.ForeignKeyConstraint(
            ["invitation_id"], ["invitations.id"], name=op.f("fk_members_invitation_id")
        ),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("fk_members_task_id")),
        sa.PrimaryKeyConstraint("task_id", "address", name=op.f("pk_members")),
    )
    op.create_index(op.f("ix_members_session_hash"), "members", ["session_hash"], unique=False)
