package registry_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/postern/postern/internal/avro"
	"github.com/postern/postern/internal/registrytest"
	"github.com/postern/postern/internal/rig"
)

func franz(t testing.TB, url string) *sr.Client {
	t.Helper()
	client, err := sr.NewClient(sr.URLs(url), sr.HTTPClient(&http.Client{Timeout: rig.Patience}))
	rig.Check(t, err)
	return client
}

func conflict(err error) bool {
	response, ok := errors.AsType[*sr.ResponseError](err)
	return ok && errors.Is(response.SchemaError(), sr.ErrIncompatibleSchema)
}

func TestFranzGo(t *testing.T) {
	ctx, client := t.Context(), franz(t, registrytest.Start(t))
	created, err := client.CreateSchema(ctx, "s", sr.Schema{Schema: record(fieldA)})
	rig.Check(t, err)
	byGUID, err := client.SchemaByGUID(ctx, created.GUID)
	rig.Check(t, err)
	if created.Version != 1 || byGUID.ID != created.ID || byGUID.Schema.Schema != record(fieldA) {
		t.Errorf("created %+v, and by GUID %+v", created, byGUID)
	}
	rig.Check(t, client.SetCompatibility(ctx, sr.SetCompatibility{Level: sr.CompatFull}, "s")[0].Err)
	if _, err := client.CreateSchema(ctx, "s", sr.Schema{Schema: record()}); !conflict(err) {
		t.Errorf("an incompatible schema: %v", err)
	}
	if reset := client.ResetCompatibility(ctx, "s")[0]; reset.Level != sr.CompatFull {
		t.Errorf("reset: %+v", reset)
	}
	if mode := client.Mode(ctx)[0]; mode.Err != nil || mode.Mode != sr.ModeReadWrite {
		t.Errorf("mode: %+v", mode)
	}
	rig.Check(t, client.DeleteSchema(ctx, "s", 1, sr.SoftDelete))
	rig.Check(t, client.DeleteSchema(ctx, "s", 1, sr.HardDelete))
}

func TestConfluentPython(t *testing.T) {
	if got := rig.Output(t, rig.Command{Path: rig.Python(t), Args: []string{"testdata/client.py", registrytest.Start(t)}}); got != "ok\n" {
		t.Errorf("got %q", got)
	}
}

// Each writer adds the same field with its own type, so any two of them conflict.
func TestConflictingRegistrationsThroughTwoInstances(t *testing.T) {
	database := rig.Database(t)
	// A stricter default would let a writer judge by what it saw before its turn came.
	_, err := rig.Pool(t, database).Exec(t.Context(), `DO $$ BEGIN
		EXECUTE format('ALTER DATABASE %I SET default_transaction_isolation = ''repeatable read''', current_database()); END $$`)
	rig.Check(t, err)
	var clients [2]*sr.Client
	var group sync.WaitGroup
	for i := range clients { // first starts race too
		group.Go(func() { clients[i] = franz(t, registrytest.Serve(t, registrytest.Handler(t, database))) })
	}
	if group.Wait(); t.Failed() {
		return
	}
	for round := range 20 {
		subject, errs := fmt.Sprint("s", round), make([]error, 6)
		for i := range errs {
			group.Go(func() {
				field := fmt.Sprintf(`{"name":"x","type":{"type":"fixed","name":"F","size":%d}}`, i+1)
				_, errs[i] = clients[i%2].RegisterSchema(t.Context(), subject, sr.Schema{Schema: record(field)}, -1, -1)
			})
		}
		group.Wait()
		if rest := slices.DeleteFunc(errs, conflict); len(rest) != 1 || rest[0] != nil {
			t.Fatalf("want one success and else conflicts, got %v", rest)
		}
	}
}

func TestDatabaseOutageIsAServerError(t *testing.T) {
	database := rig.Database(t)
	config := rig.Pool(t, database).Config().ConnConfig
	proxy := rig.NewProxy(t, fmt.Sprintf("%s:%d", config.Host, config.Port))
	url := registrytest.Serve(t, registrytest.Handler(t, rig.Via(database, proxy.Addr())))
	send(t, url, "POST /subjects/s/versions "+offer(`"int"`))
	proxy.Refuse()
	for _, request := range []string{"GET /schemas/ids/1", "GET /subjects/s/versions/1", "POST /subjects/s/versions " + offer(`"long"`)} {
		if status, answer := send(t, url, request); status != http.StatusInternalServerError || strings.Contains(answer, config.Host) {
			t.Errorf("%s: %d %s", request, status, answer)
		}
	}
	proxy.Heal()
	rig.Eventually(t, "the registry answers again", func() bool {
		status, _ := send(t, url, "GET /schemas/ids/1")
		return status == http.StatusOK
	})
}

func TestAgreesWithJavaOnPublicHistories(t *testing.T) {
	dir, client := rig.SharedData(t, "avsc"), franz(t, registrytest.Start(t))
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(dir, name))
		rig.Check(t, err)
		return string(text)
	}
	fineract := func(name string) string { // its build fills in this placeholder
		return strings.ReplaceAll(read(name), `"bigdecimal"`, read("apache-fineract/bigdecimal.avsc"))
	}
	var shared []string
	for _, name := range strings.Fields("CurrencyData DelinquencyRangeData LoanAmountData LoanChargeDataRangeView LoanInstallmentDelinquencyBucketData") {
		shared = append(shared, fineract("apache-fineract/"+name+"V1.avsc"))
	}
	whole := func(name string) sr.Schema {
		schema, err := avro.Parse(fineract(name), shared...)
		rig.Check(t, err)
		return sr.Schema{Schema: schema.Text()}
	}
	for _, line := range strings.Split(strings.TrimSpace(read("VERDICTS.tsv")), "\n")[1:] {
		row := strings.Split(line, "\t")
		for level, want := range map[sr.CompatibilityLevel]string{sr.CompatBackward: row[2], sr.CompatForward: row[3]} {
			subject := row[0] + level.String()
			rig.Check(t, client.SetCompatibility(t.Context(), sr.SetCompatibility{Level: level}, subject)[0].Err)
			_, err := client.RegisterSchema(t.Context(), subject, whole(row[0]), -1, -1)
			rig.Check(t, err)
			got := "ok"
			if _, err := client.RegisterSchema(t.Context(), subject, whole(row[1]), -1, -1); err != nil {
				reasons := regexp.MustCompile(`[A-Z_]*MIS[A-Z_]+`).FindAllString(err.Error(), -1)
				got = strings.Join(slices.Compact(slices.Sorted(slices.Values(reasons))), ",")
			}
			if got != want {
				t.Errorf("%s, %s: got %q, want %q", row[1], level, got, want)
			}
		}
	}
}

func BenchmarkRequests(b *testing.B) {
	url := registrytest.Start(b)
	for i := range 2000 {
		send(b, url, fmt.Sprintf("POST /subjects/s%d/versions ", i)+offer(record(fmt.Sprintf(`{"name":"f%d","type":"int"}`, i))))
	}
	for name, request := range map[string]string{"by id": "GET /schemas/ids/1000", "subjects": "GET /subjects", "schemas": "GET /schemas"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				send(b, url, request)
			}
		})
	}
}
