package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/postern/postern/internal/monitor"
	"github.com/postern/postern/internal/pipeline"
	"github.com/postern/postern/internal/registrytest"
	"github.com/postern/postern/internal/rig"
)

// consoleAsk takes a header's names and values in turn, and returns the status 0 when there is no answer.
func consoleAsk(t *testing.T, method, url string, header ...string) (int, string) {
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	rig.Check(t, err)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	rig.Check(t, err)
	return response.StatusCode, string(body)
}

func TestConsoleAdmitsOnlyItsOwnReaders(t *testing.T) {
	d := newDesk(t)
	d.run(2, "needs credentials", "console", "--listen", fmt.Sprint("0.0.0.0:", rig.FreePort(t)))
	open, closed := rig.FreeAddr(t), rig.FreeAddr(t)
	users := filepath.Join(schemasWrite(t, t.TempDir(), "users", "me:secret\n"), "users")
	console := rig.Start(t, d.command("console", "--listen", open))
	rig.Start(t, d.command("console", "--listen", closed, "--users-file", users)).WaitFor(t, "console is serving")
	console.WaitFor(t, "console is serving")
	for _, c := range []struct {
		status      int
		method, url string
		header      []string
	}{
		{200, "GET", open + "/", nil},
		{403, "GET", open + "/", []string{"Host", "rebound.invalid"}},
		{403, "POST", open + "/check", []string{"Sec-Fetch-Site", "cross-site"}},
		{403, "GET", open + "/parked", []string{"Origin", "http://other.invalid"}},
		{405, "POST", open + "/parked", nil},
		{401, "GET", closed + "/static/console.css", nil},
		{200, "GET", "me:secret@" + closed + "/", nil},
	} {
		if status, body := consoleAsk(t, c.method, "http://"+c.url, c.header...); status != c.status {
			t.Errorf("%v: status %d: %s", c, status, body)
		}
	}
	if code := console.Terminate(t); code != 0 {
		t.Errorf("exit %d", code)
	}
}

func TestEveryMetricOfTheAlertsAndTheRunbookExists(t *testing.T) {
	t.Parallel()
	server := rig.NewPostgres(t, rig.PostgresConfig{Settings: []string{"max_slot_wal_keep_size=1GB"}})
	d := &desk{t: t, database: server.URL("postgres"), registry: registrytest.Start(t), contracts: t.TempDir(), topic: rig.Topic(t, 1)}
	d.pool = rig.Pool(t, d.database)
	d.writeContract(1, d.topic, "")
	d.run(0, "", "migrate")
	d.publish("bad", "a", "{}")
	d.publish("good", "b", `{"n": 1}`)
	relay, console := rig.FreeAddr(t), rig.FreeAddr(t)
	d.startRelay("--listen", relay)
	d.awaitRelay("the relay has sent", func(r pipeline.Relay) bool { return r.Sent == 1 })
	c, _ := d.consume(rig.Name(t), func(string) error { return io.EOF })
	own := prometheus.NewRegistry()
	own.MustRegister(monitor.Consumer{Name: "billing", Stats: c.Stats, DB: d.pool})
	consumer := registrytest.Serve(t, promhttp.HandlerFor(own, promhttp.HandlerOpts{}))
	rig.Start(t, d.command("console", "--listen", rig.FreeAddr(t), "--monitor-listen", console, "--interval=1s"))

	var named []string
	for _, file := range []string{"docs/alerts.yml", "docs/runbook.md"} {
		text, err := os.ReadFile(rig.Path(t, file))
		rig.Check(t, err)
		names := regexp.MustCompile(`postern_(relay|consumer|pipeline)_\w+`).FindAllString(string(text), -1)
		if named = append(named, names...); len(names) == 0 {
			t.Fatalf("%s names no metric", file)
		}
	}
	var served string
	for _, name := range named {
		rig.Eventually(t, name+" is served", func() bool {
			if regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(served) {
				return true
			}
			served = ""
			for _, url := range []string{"http://" + relay, "http://" + console, consumer} {
				_, metrics := consoleAsk(t, "GET", url+"/metrics")
				served += metrics
			}
			return false
		})
	}
	for _, match := range regexp.MustCompile(`# TYPE (postern_\w+)`).FindAllStringSubmatch(served, -1) {
		if !strings.Contains(strings.Join(named, " ")+" ", match[1]+" ") {
			t.Errorf("the runbook leaves out %s", match[1])
		}
	}
}
