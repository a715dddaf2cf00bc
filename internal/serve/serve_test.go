package serve_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/serve"
)

var (
	quiet = slog.New(slog.DiscardHandler)
	ok    = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
)

func file(t *testing.T, text string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func start(t *testing.T, access serve.Access) string {
	t.Helper()
	server, err := access.Listen(t.Context(), "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- server.Run(t.Context(), ok, quiet) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return server.URL
}

func status(t *testing.T, client *http.Client, method, url string, headers ...string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	request.Host = request.Header.Get("Host")
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestLoopbackRefusesOtherSitesAndHosts(t *testing.T) {
	url := start(t, serve.Access{})
	for _, c := range []struct {
		want    int
		method  string
		headers []string
	}{
		{200, "POST", nil},
		{200, "GET", []string{"Host: LocalHost:1"}},
		{200, "GET", []string{"Host: [::1]:1"}},
		{200, "POST", []string{"Origin: " + url}},
		{200, "POST", []string{"Origin: null", "Sec-Fetch-Site: same-origin"}},
		{200, "GET", []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"}},
		{403, "GET", []string{"Host: other.example"}},
		{403, "GET", []string{"Host: 127.0.0.1.other.example"}},
		{403, "GET", []string{"Origin: http://other.example"}},
		{403, "POST", []string{"Origin: null"}},
		{403, "GET", []string{"Sec-Fetch-Site: same-site", "Sec-Fetch-Dest: script"}},
		{403, "POST", []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"}},
	} {
		if got := status(t, http.DefaultClient, c.method, url, c.headers...); got != c.want {
			t.Errorf("%s %q: status %d, want %d", c.method, c.headers, got, c.want)
		}
	}
}

func TestCredentials(t *testing.T) {
	url := start(t, serve.Access{UsersFile: file(t, "\uFEFF# team\r\nci:pass:word\r\n"), TokensFile: file(t, "one\n\ntwo\n")})
	for header, want := range map[string]int{
		"Authorization: Basic Y2k6cGFzczp3b3Jk": 200,
		"Authorization: bearer two":             200,
		"Authorization: Basic Y2k6cGFzcw==":     401,
		"Authorization: Bearer ci:pass:word":    401,
		"Authorization: Bearer":                 401,
		"Accept: */*":                           401,
	} {
		if got := status(t, http.DefaultClient, "GET", url, header, "Host: registry.example"); got != want {
			t.Errorf("%s: status %d, want %d", header, got, want)
		}
	}
	if got := status(t, http.DefaultClient, "POST", url, "Authorization: Bearer one", "Origin: http://other.example"); got != 403 {
		t.Errorf("another site with credentials: status %d", got)
	}
}

func TestHTTPS(t *testing.T) {
	donor := httptest.NewTLSServer(ok)
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	url := start(t, serve.Access{
		ListenCert: file(t, "\uFEFF"+string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}))),
		ListenKey:  file(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))),
	})
	if got := status(t, donor.Client(), "GET", url); got != 200 || !strings.HasPrefix(url, "https://") {
		t.Errorf("%s: status %d", url, got)
	}
}

func TestListenExplainsRefusals(t *testing.T) {
	taken := strings.TrimPrefix(start(t, serve.Access{}), "http://")
	for _, c := range []struct {
		access        serve.Access
		address, want string
	}{
		{serve.Access{}, taken, "the port is taken"},
		{serve.Access{}, "8081", "HOST:PORT"},
		{serve.Access{}, ":0", "needs credentials"},
		{serve.Access{}, "0.0.0.0:0", "needs credentials"},
		{serve.Access{TokensFile: file(t, "\n")}, "127.0.0.1:0", "holds no credentials"},
		{serve.Access{UsersFile: file(t, "\nhunter2")}, "127.0.0.1:0", "line 2: write USER:PASSWORD"},
	} {
		_, err := c.access.Listen(t.Context(), c.address)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v, want %q", c.address, err, c.want)
		}
	}
}

type closeSignal struct {
	net.Listener
	closed chan struct{}
}

func (l closeSignal) Close() error {
	close(l.closed)
	return l.Listener.Close()
}

func TestRunFinishesOpenRequests(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	inner, err := serve.Listen(ctx, "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	listener, done := closeSignal{inner, make(chan struct{})}, make(chan error)
	go func() {
		done <- serve.Run(ctx, listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			cancel()
			<-listener.closed
			if r.Context().Err() == nil {
				w.WriteHeader(http.StatusAccepted)
			}
			_, _ = io.WriteString(w, "done")
		}), quiet)
	}()
	if got := status(t, http.DefaultClient, "GET", "http://"+listener.Addr().String()); got != http.StatusAccepted {
		t.Errorf("status %d", got)
	}
	if err := <-done; err != nil {
		t.Error(err)
	}
}
