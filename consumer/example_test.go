package consumer_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/consumer"
	"github.com/postern/postern/schemas/campus"
)

func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	trust, err := consumer.LoadTrust("trust.yaml")
	if err != nil {
		log.Fatal(err)
	}
	c, err := consumer.New(pool, consumer.Config{Name: "billing", Trust: trust})
	if err != nil {
		log.Fatal(err)
	}
	consumer.Handle(c, func(ctx context.Context, tx pgx.Tx, m consumer.Message[campus.AulaReservada]) error {
		_, err := tx.Exec(ctx, "UPDATE rooms SET bookings = bookings + 1 WHERE id = $1", m.Event.AulaID)
		return err
	})
	if err := c.Run(ctx, consumer.KafkaConfig{Brokers: []string{"localhost:9092"}, Registry: "http://localhost:8081"}); err != nil {
		log.Fatal(err)
	}
}

func ExampleHandleBatch() {
	consumer.HandleBatch(exampleConsumer(), func(ctx context.Context, tx pgx.Tx, ms []consumer.Message[campus.ReservaCancelada]) error {
		ids := make([]string, len(ms))
		for i, m := range ms {
			ids[i] = m.Event.ReservaID
		}
		_, err := tx.Exec(ctx, "DELETE FROM grants WHERE booking = ANY($1)", ids)
		return err
	})
}

func ExampleConsumer_Subscribe() {
	c := exampleConsumer()
	c.Subscribe(consumer.Subscription{Topic: "payments", Producer: "reservations", ID: consumer.IDFromField("paymentId")})
	consumer.HandleRaw(c, "payments", func(ctx context.Context, tx pgx.Tx, m consumer.Message[consumer.Raw]) error {
		payment, err := m.Event.JSON(ctx)
		if err == nil {
			_, err = tx.Exec(ctx, "INSERT INTO payments VALUES ($1, $2)", m.ID, string(payment))
		}
		return err
	})
}

func ExampleIDFromField() {
	record := consumer.Raw{Record: &kgo.Record{Value: []byte(`{"paymentId": 9007199254740993}`)}}
	fmt.Println(consumer.IDFromField("paymentId")(context.Background(), record))
	// Output: 9007199254740993 <nil>
}

func ExampleConsumer_Callbacks() {
	mux := http.NewServeMux()
	mux.Handle("POST /events", exampleConsumer().Callbacks(consumer.CallbackConfig{PublicURL: "https://billing.example/events"}))

	request := httptest.NewRequest(http.MethodPost, "/events", strings.NewReader("{}"))
	request.Header.Set("ce-source", "stranger")
	response := httptest.NewRecorder()
	mux.ServeHTTP(response, request)
	fmt.Print(response.Body)
	// Output: {"title":"Unauthorized","status":401,"code":"unknown-producer","detail":"producer \"stranger\" is not trusted"}
}

func exampleConsumer() *consumer.Consumer {
	pool, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	c, err := consumer.New(pool, consumer.Config{Name: "billing", Trust: consumer.TrustUnsigned("reservations")})
	if err != nil {
		log.Fatal(err)
	}
	return c
}
