package rig

import (
	"net/http"
	"path/filepath"
	"strconv"
	"testing"
)

const apicurioVersion = "2.3.1.Final"

// NewApicurio starts an empty Apicurio Registry that lasts as long as the test, and returns the URL of its
// Confluent-compatible API.
func NewApicurio(t testing.TB) string {
	t.Helper()
	const name = "apicurio-registry-app-" + apicurioVersion
	archive := filepath.Join(Jars(t, "io.apicurio:apicurio-registry-app:"+apicurioVersion+":tar.gz:all"), name+"-all.tar.gz")
	dir, err := cached("apicurio", []string{apicurioVersion}, func(dir string) error {
		return run(t.Context(), "tar", "-xzf", archive, "-C", dir)
	})
	Check(t, err)
	port := FreePort(t)
	server := Start(t, Command{Path: Program(t, "java"), Dir: t.TempDir(), Args: []string{
		"-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dquarkus.http.host=127.0.0.1",
		"-Dquarkus.http.port=" + strconv.Itoa(port), "-jar", filepath.Join(dir, name+"-runner.jar"),
	}})
	server.WaitFor(t, "Listening on")
	url := "http://" + loopback(port) + "/apis/ccompat/v6"
	Eventually(t, "Apicurio has its storage", func() bool {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url+"/subjects", nil)
		Check(t, err)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return url
}
