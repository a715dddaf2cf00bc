package rig

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
)

// The variables that name shared servers which are running already.
const (
	PostgresVariable = "RIG_POSTGRES" // a superuser's URL
	BrokersVariable  = "RIG_BROKERS"  // host:port,...
)

var (
	started sync.Map // variable: io.Closer

	sharedPostgres = shared(PostgresVariable, func(ctx context.Context) (string, io.Closer, error) {
		p, err := StartPostgres(ctx, PostgresConfig{})
		if err != nil {
			return "", nil, err
		}
		return p.URL("postgres"), p, nil
	})
	sharedBrokers = shared(BrokersVariable, func(ctx context.Context) (string, io.Closer, error) {
		k, err := StartKafka(ctx, KafkaConfig{})
		if err != nil {
			return "", nil, err
		}
		return strings.Join(k.Addrs(), ","), k, nil
	})
)

func shared(variable string, start func(context.Context) (string, io.Closer, error)) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		if address := os.Getenv(variable); address != "" {
			return address, nil
		}
		address, server, err := start(context.Background())
		if err == nil {
			started.Store(variable, server)
		}
		return address, err
	})
}

// Brokers returns the addresses of the shared Apache Kafka.
func Brokers(t testing.TB) []string {
	t.Helper()
	brokers, err := sharedBrokers()
	Check(t, err)
	return strings.Split(brokers, ",")
}

// StartShared starts both shared servers, and returns the variables that lead other processes to them.
func StartShared() ([]string, error) {
	database, err := sharedPostgres()
	if err != nil {
		return nil, err
	}
	brokers, err := sharedBrokers()
	return []string{PostgresVariable + "=" + database, BrokersVariable + "=" + brokers}, err
}

// StopShared removes the shared servers that this process started.
func StopShared() {
	for _, server := range started.Range {
		if err := server.(io.Closer).Close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
}

// Main is the body of a TestMain: it runs the tests and then StopShared.
func Main(m *testing.M) {
	defer StopShared()
	m.Run()
}
