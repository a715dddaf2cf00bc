-- +goose Up
CREATE TABLE notices (
    number         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    reservation_id text NOT NULL UNIQUE,
    room_id        text NOT NULL,
    starts_at      timestamptz NOT NULL,
    ends_at        timestamptz NOT NULL,
    posted_at      timestamptz NOT NULL
);

-- A cancellation may arrive before its booking, so it cannot be a column of the notice.
CREATE TABLE cancellations (
    reservation_id text PRIMARY KEY
);
