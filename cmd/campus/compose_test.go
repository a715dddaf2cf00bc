package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// composed is a service of compose.yaml, as Docker Compose itself reads it.
type composed struct {
	Image       string
	Build       *struct{}
	Command     []string
	Environment map[string]string
	Healthcheck struct{ Test []string }
	Volumes     []struct{ Target string }
	Ports       []struct {
		HostIP string `json:"host_ip"`
	}
}

func readCompose(t *testing.T) map[string]composed {
	var file struct{ Services map[string]composed }
	compose := filepath.Join(rig.Conda(t, "docker-compose=5.5.1"), "docker-compose")
	text := rig.Output(t, rig.Command{Path: compose, Args: []string{"--file", rig.Path(t, "compose.yaml"), "config", "--format=json"}})
	rig.Check(t, json.Unmarshal([]byte(text), &file))
	return file.Services
}

func TestComposeIsPinnedCheckedAndOnLoopback(t *testing.T) {
	services := readCompose(t)
	for name, s := range services {
		if _, tag, _ := strings.Cut(s.Image, ":"); s.Build == nil && !strings.Contains(tag, ".") {
			t.Errorf("%s: the image %q is not pinned", name, s.Image)
		}
		if len(s.Healthcheck.Test) == 0 && name != "setup" {
			t.Errorf("%s has no health check", name)
		}
		for _, port := range s.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes a port on %q", name, port.HostIP)
			}
		}
		for variable, value := range s.Environment {
			mounted := slices.ContainsFunc(s.Volumes, func(v struct{ Target string }) bool { return v.Target == filepath.Dir(value) })
			if strings.HasPrefix(value, "/secrets/") && !mounted {
				t.Errorf("%s: %s names %s, which is not mounted", name, variable, value)
			}
		}
	}
	dockerfile, err := os.ReadFile(rig.Path(t, "Dockerfile"))
	rig.Check(t, err)
	for _, volume := range services["setup"].Volumes {
		if !slices.Contains(strings.Fields(strings.ReplaceAll(string(dockerfile), ";", " ")), filepath.Base(volume.Target)) {
			t.Errorf("the Dockerfile does not make %s, so its volume would belong to root", volume.Target)
		}
	}
}

// stack is compose.yaml outside containers. Our own programs run with its commands and environment, in
// which only hosts and folders are replaced. The embedded registry stands in for Confluent's.
type stack struct {
	postgres          *rig.Postgres
	brokers, registry string
	secrets           string
	api, monitor      map[string]string // addresses, by service
	programs          map[string]*rig.Process
}

func startStack(t *testing.T) *stack {
	services := readCompose(t)
	s := &stack{
		postgres: rig.NewPostgres(t, rig.PostgresConfig{
			Bin:      rig.Conda(t, rig.PostgresNewest),
			Password: services["postgres"].Environment["POSTGRES_PASSWORD"],
			// Without compose.yaml's own setting, there would be no logical decoding.
			Settings: append([]string{"wal_level=replica"}, slices.DeleteFunc(services["postgres"].Command[1:], func(arg string) bool { return arg == "-c" })...),
		}),
		brokers:  rig.NewKafka(t, rig.KafkaConfig{}).Addrs()[0],
		registry: rig.FreeAddr(t),
		secrets:  t.TempDir(),
		api:      map[string]string{}, monitor: map[string]string{}, programs: map[string]*rig.Process{},
	}
	rig.Start(t, rig.Command{Path: rig.Postern(t), Args: []string{"registry", "--listen", s.registry, "--database", s.postgres.Database(t)}})
	awaitOK(t, "http://"+s.registry+"/subjects")

	hosts := []string{
		"postgres:5432", s.postgres.Addr(), "kafka:19092", s.brokers, "registry:8081", s.registry,
		"/secrets", s.secrets, "/contracts", rig.Path(t, "schemas/campus"),
	}
	for name, service := range services {
		if service.Build != nil && name != "setup" {
			s.api[name], s.monitor[name] = rig.FreeAddr(t), rig.FreeAddr(t)
			hosts = append(hosts, name+":8080", s.api[name])
		}
	}
	replacer := func(name string) *strings.Replacer {
		return strings.NewReplacer(append(slices.Clip(hosts),
			"0.0.0.0:8080", s.api[name], "127.0.0.1:8080", s.api[name], "0.0.0.0:9090", s.monitor[name], "127.0.0.1:9090", s.monitor[name])...)
	}
	command := func(name string) rig.Command {
		c := rig.Command{Path: rig.Build(t, "./cmd/"+services[name].Command[0]), Args: services[name].Command[1:]}
		for variable, value := range services[name].Environment {
			c.Env = append(c.Env, variable+"="+replacer(name).Replace(value))
		}
		return c
	}

	rig.Output(t, command("setup"))
	for name := range s.api {
		s.programs[name] = rig.Start(t, command(name))
	}
	for name, program := range s.programs {
		check := services[name].Healthcheck.Test
		url := replacer(name).Replace(check[len(check)-1])
		rig.Eventually(t, name+" is healthy", func() bool {
			if program.Exited() {
				t.Fatalf("%s has ended", name)
			}
			status, _ := send(t, http.MethodGet, url, "", "")
			return status == http.StatusOK
		})
	}
	return s
}

// call makes a request of a service, such as "GET /notices", with its token.
func (s *stack) call(t *testing.T, service, request, body string) (int, string) {
	token, err := os.ReadFile(filepath.Join(s.secrets, service, "token"))
	rig.Check(t, err)
	method, path, _ := strings.Cut(request, " ")
	return send(t, method, "http://"+s.api[service]+path, strings.TrimSpace(string(token)), body)
}

// await repeats a request until its answer contains want.
func (s *stack) await(t *testing.T, service, request, want string) {
	t.Helper()
	rig.Eventually(t, fmt.Sprintf("%s answers %s with %s", service, request, want), func() bool {
		_, answer := s.call(t, service, request, "")
		return strings.Contains(answer, want)
	})
}

func awaitOK(t *testing.T, url string) {
	t.Helper()
	rig.Eventually(t, url+" answers", func() bool {
		status, _ := send(t, http.MethodGet, url, "", "")
		return status == http.StatusOK
	})
}

// send returns the status 0 when there is no answer.
func send(t *testing.T, method, url, token, body string) (int, string) {
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	rig.Check(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	rig.Check(t, err)
	return response.StatusCode, string(answer)
}
