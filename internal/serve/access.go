package serve

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/textfile"
)

const (
	basic  = "Basic"
	bearer = "Bearer"
)

// Access holds the flags that say who may call a server. Embed it in a command.
type Access struct {
	UsersFile  string `group:"Access" placeholder:"FILE" help:"Admit these users by basic authentication: one USER:PASSWORD a line."`
	TokensFile string `group:"Access" placeholder:"FILE" help:"Admit these bearer tokens: one a line."`
	ListenCert string `group:"Access" placeholder:"FILE" and:"listen-tls" help:"Serve HTTPS with this PEM certificate chain."`
	ListenKey  string `group:"Access" placeholder:"FILE" and:"listen-tls" help:"PEM private key of --listen-cert."`
}

// Server is an open address with its guard.
type Server struct {
	net.Listener

	// URL is where the server answers.
	URL   string
	guard func(http.Handler) http.Handler
}

// Listen opens address. Any address but loopback needs credentials.
func (a Access) Listen(ctx context.Context, address string) (*Server, error) {
	admitted := credentials{}
	if err := admitted.read(basic, a.UsersFile); err != nil {
		return nil, err
	}
	if err := admitted.read(bearer, a.TokensFile); err != nil {
		return nil, err
	}
	guard := admitted.guard
	if len(admitted) == 0 {
		if _, _, err := net.SplitHostPort(address); err == nil && !isLoopbackHost(address) {
			return nil, cli.Usagef("other machines can reach %s, so it needs credentials: give --users-file or --tokens-file, or listen on 127.0.0.1", address)
		}
		guard = Local
	}
	var secure *tls.Config
	if a.ListenCert != "" {
		pair, err := keys.LoadCertificate("--listen-", a.ListenCert, a.ListenKey)
		if err != nil {
			return nil, err
		}
		secure = &tls.Config{Certificates: []tls.Certificate{*pair}, MinVersion: tls.VersionTLS12}
	}
	listener, err := Listen(ctx, address)
	if err != nil {
		return nil, err
	}
	if secure != nil {
		return &Server{tls.NewListener(listener, secure), "https://" + listener.Addr().String(), guard}, nil
	}
	return &Server{listener, "http://" + listener.Addr().String(), guard}, nil
}

// Run serves handler behind the guard, as the function Run does.
func (s *Server) Run(ctx context.Context, handler http.Handler, log *slog.Logger) error {
	return Run(ctx, s, s.guard(handler), log)
}

// read adds a file's credentials. Its errors give the line's number, never its text.
func (c credentials) read(scheme, file string) error {
	if file == "" {
		return nil
	}
	text, err := textfile.Read(file)
	if err != nil {
		return fmt.Errorf("read credentials: %w", err)
	}
	before := len(c)
	for i, line := range strings.Split(string(text), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		if user, password, _ := strings.Cut(line, ":"); scheme == basic && (user == "" || password == "") {
			return fmt.Errorf("%s, line %d: write USER:PASSWORD", file, i+1)
		}
		c[digest(scheme, line)] = true
	}
	if len(c) == before {
		return fmt.Errorf("%s holds no credentials: write one a line", file)
	}
	return nil
}
