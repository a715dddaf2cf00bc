// Package cli gives the programs one behaviour: flags from the environment, logging, signals and exit codes.
package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	completion "github.com/jotaen/kong-completion"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// Program describes a binary. A command's Run method may ask for a context.Context, which a signal
// cancels, a *slog.Logger and an Output.
type Program struct {
	Name     string
	About    string
	Commands any // a pointer to kong's grammar
	Logging  *Logging
}

// Logging holds the flags that every command shares.
type Logging struct {
	LogLevel  slog.Level `default:"info" help:"Least level to log: debug, info, warn or error."`
	LogFormat string     `default:"text" enum:"text,json" help:"Log format: text or json."`
}

func (l *Logging) logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: l.LogLevel}
	if l.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// Output is a command's standard output.
type Output struct{ io.Writer }

// Printf writes a line of a report. A closed pipe ends the process, so there is no error to handle.
func (o Output) Printf(format string, args ...any) { _, _ = fmt.Fprintf(o, format, args...) }

// JSON writes a report as indented JSON.
func (o Output) JSON(report any) error {
	encoder := json.NewEncoder(o)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}

type usageError struct{ error }

// Usagef returns an error that exits with the usage code.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Main runs the command that args select and returns the exit code.
func Main(ctx context.Context, p Program, args []string, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	parser := kong.Must(p.Commands, kong.Name(p.Name), kong.Description(p.About), kong.Writers(stdout, stderr),
		kong.NamedMapper("when", kong.MapperFunc(decodeWhen)),
		kong.DefaultEnvars(strings.ToUpper(p.Name)), kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}))
	completion.Register(parser)
	command, err := parser.Parse(args)
	if err != nil {
		explain(parser, err)
		return exitUsage
	}
	log := p.Logging.logger(stderr)
	slog.SetDefault(log)
	command.BindTo(ctx, (*context.Context)(nil))
	if err = command.Run(log, Output{stdout}); err == nil {
		return 0
	}
	parser.Errorf("%s", err)
	if errors.As(err, new(usageError)) {
		return exitUsage
	}
	return exitFailure
}

// explain reports a wrong command line, and points to the help of the command that it got as far as.
// Where that is only a group of commands, it shows the help itself.
func explain(parser *kong.Kong, err error) {
	reached := parser.Model.Node
	if failed, ok := errors.AsType[*kong.ParseError](err); ok {
		reached = cmp.Or(failed.Context.Selected(), reached)
		if failed.Context.Error == nil && !reached.Leaf() {
			parser.Stdout = parser.Stderr
			_ = failed.Context.PrintUsage(false) // standard error has nowhere to report to
			return
		}
	}
	parser.Errorf("%s (see %s --help)", err, reached.FullPath())
}
