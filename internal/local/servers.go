package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/postern/postern/internal/campus/setup"
	"github.com/postern/postern/internal/postgres"
)

// superuser is the party whose password file is the cluster's.
const superuser = "superuser"

func (c *campus) startPostgres(ctx context.Context) (err error) {
	cluster := &postgres.Cluster{Bin: c.PostgresBin, Port: c.Port + int(postgresPort)}
	cluster.Settings = []string{"max_slot_wal_keep_size=1GB"} // a slot left by an experiment cannot fill the disk
	if cluster.Bin == "" {
		cluster.Bin, err = postgres.Find()
	} else {
		cluster.Bin, err = filepath.Abs(cluster.Bin)
	}
	if err != nil {
		return err
	}
	c.PostgresBin = cluster.Bin
	if cluster.Dir, err = c.postgresDir(); err != nil {
		return err
	}
	if cluster.Password, err = c.secrets.Secret(superuser, setup.PasswordFile); err != nil {
		return err
	}
	if err := cluster.Init(ctx); err != nil {
		return err
	}
	if err := cluster.Start(ctx); err != nil {
		return err
	}
	c.stops = append(c.stops, func() error { return cluster.Stop(postgres.Fast) })
	go func() {
		state := cluster.Server().State()
		c.fail(fmt.Errorf("postgres ended (%s):\n%s", state, cluster.LogTail()))
	}()
	c.announce("postgres", c.addr(postgresPort))

	admin, err := pgx.ParseConfig(cluster.URL("postgres"))
	if err != nil {
		return err
	}
	if _, err := setup.Database(ctx, admin, c.secrets, registry); err != nil {
		return err
	}
	return setup.Run(ctx, admin, c.secrets)
}

// postgresDir returns the cluster's folder. Under root the server runs as nobody, who cannot enter a
// place such as /root; the folder is then a link to one under /var/lib.
func (c *campus) postgresDir() (string, error) {
	dir, err := filepath.Abs(c.Dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return "", err
	}
	link := filepath.Join(dir, "postgres")
	if target, err := os.Readlink(link); err == nil {
		return target, nil
	}
	if _, err := os.Stat(link); !errors.Is(err, fs.ErrNotExist) || os.Geteuid() != 0 || openToAll(dir) {
		return link, nil
	}
	target, err := os.MkdirTemp("/var/lib", "postern-campus-")
	if err != nil {
		return "", err
	}
	c.out.Printf("Postgres does not run as root, and no other user can enter %s, so its data goes to %s.\n", dir, target)
	return target, os.Symlink(target, link)
}

func openToAll(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && info.Mode()&0o001 != 0 && (dir == "/" || openToAll(filepath.Dir(dir)))
}

// startBroker starts franz-go's implementation of the Kafka protocol, which any client can talk to.
func (c *campus) startBroker(context.Context) error {
	broker, err := kfake.NewCluster(
		kfake.Ports(c.Port+int(brokerPort)),
		kfake.DataDir(filepath.Join(c.Dir, "broker")),
		kfake.SyncWrites(), // the relay confirms what the broker has acknowledged
		kfake.DefaultNumPartitions(3))
	if err != nil {
		return fmt.Errorf("start the broker: %w", err)
	}
	c.stops = append(c.stops, func() error {
		broker.Close()
		return nil
	})
	c.announce("broker", c.addr(brokerPort))
	return nil
}

func (c *campus) announce(name, address string) { c.out.Printf("  %-19s %s\n", name, address) }
