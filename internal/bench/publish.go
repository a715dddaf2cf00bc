package main

import (
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/producer"
	"github.com/postern/postern/schemas/campus"
)

// publishing alternates Publish with a hand-written INSERT of ready-made JSON, on one connection.
func (w *world) publishing() {
	defer w.scope()()
	conn := must(w.contender(posternSigned).pool.Acquire(w.ctx))
	defer conn.Release()
	event := campus.NewAulaReservada()
	event.ReservaID, event.AulaID = "r-73", "a-12"
	event.Inicio, event.Fin = time.Date(2026, 9, 24, 8, 0, 0, 0, time.UTC), time.Date(2026, 9, 24, 10, 0, 0, 0, time.UTC)
	ways := [2]func(tx pgx.Tx) error{
		func(tx pgx.Tx) error {
			id := producer.NewID()
			_, err := tx.Exec(w.ctx, `INSERT INTO postern.outbox (id, aggregatetype, aggregateid, type, payload) VALUES ($1, 'reserva', $2, 'AulaReservada', $3)`,
				id, "r-73", `{"tipo":"AulaReservada","version":1,"eventId":"`+id+
					`","reservaId":"r-73","aulaId":"a-12","inicio":"2026-09-24T08:00:00Z","fin":"2026-09-24T10:00:00Z"}`)
			return err
		},
		func(tx pgx.Tx) error { return producer.Publish(w.ctx, tx, event) },
	}
	w.table("A transaction that publishes one event", "synchronous_commit", "Hand-written INSERT", "Publish", "Ratio")
	for _, setting := range []string{"on", "off"} {
		must(conn.Exec(w.ctx, "SET synchronous_commit = "+setting))
		var spent [2]time.Duration
		transactions := w.scaled(10_000)
		for i := range 2 * transactions {
			began := time.Now()
			check(pgx.BeginFunc(w.ctx, conn, ways[i%2]))
			spent[i%2] += time.Since(began)
		}
		byHand, published := float64(transactions)/spent[0].Seconds(), float64(transactions)/spent[1].Seconds()
		w.row(setting, rate(byHand), rate(published), fmt.Sprintf("%.2f", published/byHand))
	}
}
