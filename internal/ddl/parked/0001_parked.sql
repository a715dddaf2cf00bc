-- +goose Up
-- Events that a relay or a consumer could not take, whole, and those that wait behind them.
CREATE TABLE IF NOT EXISTS postern.parked (
    seq        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    owner      text NOT NULL,           -- relay:SLOT or consumer:NAME
    ref        bytea NOT NULL,          -- tells a second arrival of the same event
    state      text NOT NULL CHECK (state IN ('failed', 'waiting', 'retry', 'discard', 'discarded', 'corrected')),
    holds      boolean NOT NULL,        -- later events of its key wait behind it
    topic      text NOT NULL,           -- empty where unknown: it then holds its key on every topic
    key        bytea,
    key_hash   bytea GENERATED ALWAYS AS (sha256(key)) STORED,
    producer   text NOT NULL,
    event_id   text NOT NULL,
    type       text NOT NULL,
    version    bigint NOT NULL,
    code       text NOT NULL,
    reason     text NOT NULL,
    revision   text NOT NULL,           -- the contracts that refused it, where others might not
    payload    bytea,
    correction bytea,
    origin     bytea,                   -- the rest of the row or record, as its owner's JSON
    attempts   integer NOT NULL DEFAULT 1,
    parked_at  timestamptz NOT NULL DEFAULT now(),
    changed_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (ref, owner)
);
CREATE INDEX IF NOT EXISTS parked_by_key ON postern.parked (owner, state, key_hash, seq) WHERE holds;
CREATE INDEX IF NOT EXISTS parked_by_state ON postern.parked (owner, state, seq)
    WHERE state IN ('failed', 'waiting', 'retry', 'discard');

-- Who retried, corrected, discarded or erased what. It holds no keys or payloads.
CREATE TABLE IF NOT EXISTS postern.parked_actions (
    parked_seq bigint NOT NULL,
    owner      text NOT NULL,
    event_id   text NOT NULL,
    action     text NOT NULL,
    actor      text NOT NULL,
    db_role    text NOT NULL DEFAULT session_user,
    note       text NOT NULL,
    done_at    timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX IF NOT EXISTS parked_actions_by_event ON postern.parked_actions (parked_seq);
