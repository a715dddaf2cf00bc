package connect

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/postern/postern/internal/rig"
)

func TestMistakesAreNamedWithoutSecrets(t *testing.T) {
	kafka := func(k Kafka) error {
		k.Brokers = append(k.Brokers, "127.0.0.1:9092")
		_, err := k.Options(t.Context())
		return err
	}
	registry := func(r Registry) error { _, err := r.Options(); return err }
	database := func(d Database) error { _, err := d.Config(); return err }
	junk := writeFile(t, "s3cret")
	for _, c := range []struct {
		err  error
		want string
	}{
		{database(Database{}), "--database is required"},
		{database(Database{URL: "postgres://u:s3cret%zz@h/db"}), "percent-encode"},
		{database(Database{URL: "postgres://u:12/s3cret@h/db"}), "percent-encode"},
		{database(Database{URL: "postgres://u:a@s3cret@h/db"}), "percent-encode"},
		{database(Database{URL: "host=h password='s3cret"}), "not a valid Postgres address"},
		{database(Database{URL: "postgres://u:s3cret@h/db?sslmode=verify-full&sslrootcert=absent.pem"}), "absent.pem"},
		{database(Database{URL: "postgres://h/db", PasswordFile: writeFile(t, "\n")}), "is empty"},
		{registry(Registry{}), "--registry is required"},
		{registry(Registry{URL: "u:s3cret@h:8081"}), "not a valid address"},
		{registry(Registry{URL: "http://u:12/s3cret@h"}), "percent-encode"},
		{registry(Registry{URL: "http://h", Login: Login{Password: "s3cret"}}), "--registry-user is required"},
		{kafka(Kafka{Brokers: []string{"SASL_SSL://u:s3cret@h:1"}}), "no scheme or user"},
		{kafka(Kafka{Login: Login{User: "u", Password: "s3cret"}}), "need --kafka-sasl"},
		{kafka(Kafka{SASL: "gssapi"}), "not one of"},
		{kafka(Kafka{SASL: "plain", Login: Login{User: "u", Password: "s3cret", PasswordFile: junk}}), "exactly one of --kafka-password and"},
		{kafka(Kafka{SASL: "oauthbearer"}), "--kafka-token"},
		{kafka(Kafka{TLS: TLS{CA: junk}}), "no PEM certificate"},
		{kafka(Kafka{TLS: TLS{Cert: junk}}), "needs both"},
		{kafka(Kafka{TLS: TLS{Cert: junk, Key: junk}}), "unencrypted key"},
	} {
		if c.err == nil || !strings.Contains(c.err.Error(), c.want) || strings.Contains(c.err.Error(), "s3cret") {
			t.Errorf("got %v, want %q", c.err, c.want)
		}
	}
}

func TestThePasswordFileIsReadForEachConnection(t *testing.T) {
	file := writeFile(t, "first\n")
	config, err := Database{URL: "postgres://u:other@h/db", PasswordFile: file}.Config()
	rig.Check(t, err)
	rig.Check(t, os.WriteFile(file, []byte("second"), 0o600))
	later := config.ConnConfig.Copy()
	rig.Check(t, config.BeforeConnect(t.Context(), later))
	if config.ConnConfig.Password != "first" || later.Password != "second" {
		t.Errorf("got %q and %q", config.ConnConfig.Password, later.Password)
	}
}

func TestRegistryAuthentication(t *testing.T) {
	own, client := newIdentity(t, "registry"), newIdentity(t, "relay")
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_ = json.NewEncoder(w).Encode([]string{req.TLS.PeerCertificates[0].Subject.CommonName + " " + req.Header.Get("Authorization")})
	}))
	pair, err := tls.LoadX509KeyPair(own.cert, own.key)
	rig.Check(t, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	list := func(r Registry) ([]string, error) {
		r.TLS = TLS{own.cert, client.cert, client.key}
		options, err := r.Options()
		rig.Check(t, err)
		registry, err := sr.NewClient(options...)
		rig.Check(t, err)
		return registry.Subjects(t.Context())
	}

	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte("relay:"+password))
	inURL := Registry{URL: strings.Replace(server.URL, "//", "//relay:s3cret%20pass%2Fword@", 1) + "/"}
	for _, c := range []struct {
		flags Registry
		want  string
	}{
		{Registry{URL: server.URL}, ""},
		{inURL, basic},
		{Registry{URL: server.URL, Login: Login{User: "relay", PasswordFile: writeFile(t, password)}}, basic},
		{Registry{URL: server.URL, Login: Login{TokenFile: writeFile(t, "t1\n")}}, "Bearer t1"},
		{Registry{URL: server.URL, Login: Login{User: "relay", Password: password, OAuthURL: tokenEndpoint(t, "t2")}}, "Bearer t2"},
	} {
		if got, err := list(c.flags); err != nil || got[0] != "relay "+c.want {
			t.Errorf("got %q, %v; want %q", got, err, c.want)
		}
	}
	server.Close()
	if _, err := list(inURL); err == nil || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("with the registry down: %v", err)
	}
}
