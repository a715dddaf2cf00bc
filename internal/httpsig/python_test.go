package httpsig

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/rig"
)

func python(t *testing.T, stdin string, args ...string) rig.Result {
	keyFile := filepath.Join(t.TempDir(), "key")
	rig.Check(t, testKey.Save(keyFile))
	return rig.Run(t, rig.Command{Path: rig.Python(t), Args: append([]string{"testdata/peer.py", keyFile}, args...), Stdin: stdin})
}

func TestPythonVerifiesOurs(t *testing.T) {
	req := httptest.NewRequest(http.MethodPost, address, bytes.NewReader(body))
	rig.Check(t, Sign(req, body, event, testKey, time.Now()))
	headers, err := json.Marshal(req.Header)
	rig.Check(t, err)
	if got := python(t, string(headers), "verify", address, string(body)); got.Code != 0 || strings.TrimSpace(got.Stdout) != strings.Join(components, " ") {
		t.Errorf("got %+v", got)
	}
	if got := python(t, string(headers), "verify", address+"2", string(body)); !strings.Contains(got.Stderr, "InvalidSignature") {
		t.Errorf("for another URL, got %+v", got)
	}
}

func TestWeVerifyPythons(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		content, _ := io.ReadAll(req.Body)
		if err := verify(req, Target(req, &url.URL{Scheme: "http", Host: req.Host}), content); err != nil {
			http.Error(w, err.Error(), http.StatusUnauthorized)
			return
		}
		e, _ := ReadEvent(req.Header)
		_, _ = io.WriteString(w, e.ID+" "+e.Key)
	}))
	defer server.Close()
	if got := python(t, "", "send", server.URL+"/events?tenant=1", string(body)); got.Stdout != "200 E-01 R ñ\n" {
		t.Errorf("got %+v", got)
	}
}
