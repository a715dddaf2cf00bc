-- +goose Up
-- One row per replication slot. The relay writes progress here before it confirms the slot, so a
-- slot that is missing or ahead of this row shows a gap.
CREATE TABLE IF NOT EXISTS postern.relays (
    slot        text PRIMARY KEY,
    term        bigint NOT NULL DEFAULT 1,     -- rises with each leader, and fences the one before
    source      text NOT NULL,
    tables      text[] NOT NULL,
    publication text NOT NULL,
    installing  boolean NOT NULL DEFAULT false, -- Postern made the slot, and has yet to queue the table's rows
    progress    pg_lsn,
    progress_at timestamptz,
    cluster     text NOT NULL DEFAULT '',       -- system id and database OID
    timeline    bigint NOT NULL DEFAULT 0,
    membership  jsonb NOT NULL DEFAULT '{}',    -- per table, the catalog rows that put it in the publication
    sent        bigint NOT NULL DEFAULT 0,
    waiting_for text NOT NULL DEFAULT '',
    halted_on   text,                           -- the contracts under which too many rows failed
    park_all    boolean NOT NULL DEFAULT false, -- an operator's answer to that
    partitions  jsonb NOT NULL DEFAULT '{}'
);

-- Every outbox row that a mark's snapshot sees is delivered once progress has passed its position.
CREATE TABLE IF NOT EXISTS postern.marks (
    slot      text NOT NULL REFERENCES postern.relays ON DELETE CASCADE,
    position  pg_lsn NOT NULL,
    snapshot  pg_snapshot NOT NULL,
    last_seq  bigint NOT NULL,
    passed_at timestamptz,
    PRIMARY KEY (slot, position)
);

-- Ranges to send from the table: at the first start, after a gap, or on request.
CREATE TABLE IF NOT EXISTS postern.backfills (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    slot        text NOT NULL REFERENCES postern.relays ON DELETE CASCADE,
    reason      text NOT NULL,
    not_before  pg_lsn,                         -- null: before anything is streamed
    after_seq   bigint NOT NULL,
    last_seq    bigint NOT NULL,
    since       timestamptz,
    until       timestamptz,
    key         text,
    type        text,
    delivered   pg_snapshot,                    -- rows that it sees are left out
    sent        bigint NOT NULL DEFAULT 0,
    asked_at    timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz
);

-- Transactions that deleted outbox rows behind Postern's back: the table may not cover a gap.
CREATE TABLE IF NOT EXISTS postern.removals (
    xid xid8 PRIMARY KEY DEFAULT pg_current_xact_id()
);
