package main

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/postern/postern/internal/rig"
)

func TestWebhookChecksItsFlagsServesMetricsAndDrains(t *testing.T) {
	dir, source, listen := t.TempDir(), rig.Name(t), rig.FreeAddr(t)
	env := []string{
		"POSTERN_DATABASE=" + rig.Database(t), "POSTERN_BROKERS=" + rig.Brokers(t)[0], "POSTERN_REGISTRY=http://" + rig.FreeAddr(t),
		"POSTERN_SOURCE=" + source, "POSTERN_SIGNING_KEY=key", "POSTERN_TRUST=trust.yaml", "POSTERN_TOPIC=" + rig.Topic(t, 1),
	}
	command := func(args string) rig.Command {
		return rig.Command{Path: rig.Postern(t), Dir: dir, Env: env, Args: strings.Fields(args)}
	}
	rig.Output(t, command("keys new --out key --types *"))
	url := "http://u:s3cret@" + rig.FreeAddr(t) + "/events"
	for args, want := range map[string]string{
		"--endpoint " + url + "?a=b":                   "NAME=URL",
		"--endpoint u:s3cret@host?a=b":                 "NAME=URL",
		"--endpoint a=" + url + " --topic orders/v1":   "orders/v1",
		"--endpoint a=u:s3cret@host":                   "not a valid address",
		"--endpoint a=" + url + " --endpoint a=" + url: "two endpoints",
		"--endpoint a=" + url + " --source other":      "is a key for",
		"--endpoint a=" + url:                          "postern migrate --for consumer",
	} {
		if got := rig.Run(t, command("webhook "+args)); got.Code == 0 || strings.Contains(got.Stderr, "panic") || !strings.Contains(got.Stderr, want) || strings.Contains(got.Stderr, "s3cret") {
			t.Errorf("%s: got %+v, want %q", args, got, want)
		}
	}

	rig.Output(t, command("migrate --for consumer"))
	webhook := rig.Start(t, command("webhook --listen "+listen+" --endpoint a="+url+" --endpoint b="+url))
	webhook.WaitFor(t, "consuming")
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+listen+"/metrics", nil)
	rig.Check(t, err)
	resp, err := http.DefaultClient.Do(req)
	rig.Check(t, err)
	defer resp.Body.Close()
	if text, _ := io.ReadAll(resp.Body); !strings.Contains(string(text), `postern_consumer_paused{consumer="webhook.`+source+`.b"} 0`) {
		t.Errorf("metrics: %s", text)
	}
	if code := webhook.Terminate(t); code != 0 {
		t.Errorf("exit %d after SIGTERM", code)
	}
}
