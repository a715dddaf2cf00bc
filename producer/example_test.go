package producer_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/producer"
	"github.com/postern/postern/schemas/campus"
)

func ExamplePublish() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "UPDATE bookings SET state = 'cancelled' WHERE id = $1", "r-73"); err != nil {
			return err
		}
		event := campus.NewReservaCancelada()
		event.ReservaID = "r-73" // the empty EventID is generated
		return producer.Publish(ctx, tx, event)
	})
	if err != nil {
		log.Print(err)
	}
}

func ExampleWith() {
	event := producer.With(campus.AvisoEntregado{ReservaID: "R-A"}, producer.Meta{
		ID:      producer.NewID(),
		Headers: map[string]string{"tenant": "north"},
	})
	fmt.Println(event.PosternContract().Type)
	// Output: aviso.entregado
}
