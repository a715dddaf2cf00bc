-- +goose Up
CREATE TABLE notice_deliveries (
    event_id       text PRIMARY KEY,
    reservation_id text NOT NULL,
    delivered_at   timestamptz NOT NULL
);
CREATE INDEX notice_deliveries_by_reservation ON notice_deliveries (reservation_id);
