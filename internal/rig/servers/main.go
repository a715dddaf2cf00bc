// Command servers starts the Postgres and the Apache Kafka that tests share.
//
//	go run ./internal/rig/servers -- go test ./...   runs a command that uses them
//	go run ./internal/rig/servers                    prints their variables and stays up
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/postern/postern/internal/rig"
)

func main() {
	flag.Parse()
	if err := run(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "servers:", err)
		os.Exit(1)
	}
}

func run(command []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	defer rig.StopShared()
	variables, err := rig.StartShared()
	if err != nil {
		return err
	}
	if len(command) == 0 {
		for _, variable := range variables {
			name, value, _ := strings.Cut(variable, "=")
			fmt.Printf("export %s='%s'\n", name, value)
		}
		fmt.Printf("# stop them with Ctrl-C or: kill %d\n", os.Getpid())
		<-ctx.Done()
		return nil
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), variables...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd.Run()
}
