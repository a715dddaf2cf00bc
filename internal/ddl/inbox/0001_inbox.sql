-- +goose Up
-- One row per event that a consumer has applied. The primary key is the only index, since every
-- claim pays for each one; pruning walks the table's pages instead.
CREATE TABLE IF NOT EXISTS postern.inbox (
    event_time   timestamptz NOT NULL,
    claimed_at   timestamptz NOT NULL DEFAULT now(),
    version      integer NOT NULL,
    consumer     text COLLATE "C" NOT NULL,
    producer     text COLLATE "C" NOT NULL,
    id           text COLLATE "C" NOT NULL,
    fingerprint  bytea NOT NULL,
    reply_status smallint,
    reply_body   bytea,
    PRIMARY KEY (id, producer, consumer) -- id first: most comparisons end there
);

-- The latest event time that was pruned: up to there, the inbox cannot tell new from repeated.
CREATE TABLE IF NOT EXISTS postern.inbox_horizon (
    consumer       text COLLATE "C" NOT NULL,
    producer       text COLLATE "C" NOT NULL,
    pruned_through timestamptz NOT NULL,
    PRIMARY KEY (consumer, producer)
);

-- How far each consumer's pruning has walked the inbox.
CREATE TABLE IF NOT EXISTS postern.inbox_sweep (
    consumer    text COLLATE "C" PRIMARY KEY,
    next_page   bigint NOT NULL DEFAULT 0,
    stepped_at timestamptz NOT NULL DEFAULT '-infinity'
);

-- Where each consumer stands in each partition. It moves in the transaction of the effects.
CREATE TABLE IF NOT EXISTS postern.inbox_offset (
    consumer         text COLLATE "C" NOT NULL,
    topic            text COLLATE "C" NOT NULL,
    partition        integer NOT NULL,
    next_offset      bigint NOT NULL,
    leader_epoch     integer NOT NULL DEFAULT -1,
    topic_id         bytea,
    unverified_from  bigint,
    unverified_trust text[],
    PRIMARY KEY (consumer, topic, partition)
);
