package main

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/connect"
	"github.com/postern/postern/internal/display"
	"github.com/postern/postern/internal/pipeline"
	"github.com/postern/postern/internal/subjects"
)

// sourceFlags name the parts of a pipeline to look at. Each is optional.
type sourceFlags struct {
	// A URL may hold commas, so the environment gives several as lines.
	Database             []string `sep:"\n" placeholder:"URL" help:"Postgres address, such as postgres://user@host:5432/name. Repeat it for each service."`
	DatabasePasswordFile []string `sep:"\n" placeholder:"FILE" help:"File that holds the Postgres password: one for all databases, or one for each."`

	Kafka     connect.Kafka    `embed:""`
	Registry  connect.Registry `embed:""`
	Contracts string           `placeholder:"DIR" help:"Folder of .avsc contracts."`
	Timeout   time.Duration    `default:"5s" help:"How long a part may take to answer before it counts as down."`
}

// open connects to nothing yet, so that a part which is down does not hide the others.
func (f sourceFlags) open(ctx context.Context) (_ *pipeline.Sources, err error) {
	switch files := len(f.DatabasePasswordFile); {
	case len(f.Database)+len(f.Kafka.Brokers) == 0 && f.Registry.URL+f.Contracts == "":
		return nil, cli.Usagef("give at least one of --database, --brokers, --registry and --contracts")
	case files > 1 && files != len(f.Database):
		return nil, cli.Usagef("give --database-password-file once, or once for each --database")
	case f.Timeout <= 0:
		return nil, cli.Usagef("--timeout must be positive")
	}
	sources := &pipeline.Sources{ContractsDir: f.Contracts, Timeout: f.Timeout}
	if sources.Registry, err = optionalRegistry(f.Registry); err != nil {
		return nil, err
	}
	for i := range f.Database {
		pool, err := operatorPool(ctx, f.database(i))
		if err != nil {
			return nil, err
		}
		sources.Databases = append(sources.Databases, pool)
	}
	if len(f.Kafka.Brokers) == 0 {
		return sources, nil
	}
	options, err := f.Kafka.Options(ctx)
	if err != nil {
		return nil, err
	}
	// With more retries, the timeout would come first and hide the cause.
	sources.Kafka, err = kadm.NewOptClient(append(options, kgo.RequestRetries(2), kgo.MetadataMinAge(time.Second))...)
	return sources, err
}

func (f sourceFlags) database(i int) connect.Database {
	database := connect.Database{URL: f.Database[i]}
	if files := f.DatabasePasswordFile; len(files) > 0 {
		database.PasswordFile = files[i%len(files)]
	}
	return database
}

// operatorPool keeps no prepared statements, so it works through a pooler.
func operatorPool(ctx context.Context, database connect.Database) (*pgxpool.Pool, error) {
	config, err := database.Config()
	if err != nil {
		return nil, err
	}
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, 10*time.Second)
	return pgxpool.NewWithConfig(ctx, config)
}

// optionalRegistry returns nil if the flag is not given.
func optionalRegistry(flags connect.Registry) (*subjects.Client, error) {
	if flags.URL == "" {
		return nil, nil
	}
	options, err := flags.Options()
	if err != nil {
		return nil, err
	}
	return subjects.New(options...)
}

// guarded is for JSON that holds other people's text.
func guarded(out cli.Output) cli.Output { return cli.Output{Writer: display.JSONWriter{Writer: out}} }
