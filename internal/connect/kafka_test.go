package connect

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/rig"
)

const password = "s3cret pass/word"

// tokenEndpoint gives token to the client "relay", and echoes anyone else's secret as careless servers do.
func tokenEndpoint(t *testing.T, token string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if req.FormValue("client_id") != "relay" || req.FormValue("client_secret") != password {
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = fmt.Fprintf(w, `{"error": "invalid_client", "error_description": %q}`, req.FormValue("client_secret"))
			return
		}
		_, _ = fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, token)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// unsecuredJWT is a token that the broker's built-in validator takes.
func unsecuredJWT(expires time.Time) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":"relay","exp":%d}`, expires.Unix())) + "."
}

func TestSecuredApacheKafka(t *testing.T) {
	server, client, stranger := newIdentity(t, "broker"), newIdentity(t, "relay"), newIdentity(t, "stranger")
	const jaas = "listener.name.login.%s.sasl.jaas.config=org.apache.kafka.common.security.%s required %s;"
	broker := rig.NewKafka(t, rig.KafkaConfig{
		Listeners: []rig.Listener{{Name: "TLS", Protocol: "SSL"}, {Name: "MUTUAL", Protocol: "SSL"}, {Name: "LOGIN", Protocol: "SASL_SSL"}},
		Format: []string{
			"--add-scram", "SCRAM-SHA-256=[name=relay,password=" + password + "]",
			"--add-scram", "SCRAM-SHA-512=[name=relay,password=" + password + "]",
		},
		Properties: []string{
			"ssl.keystore.type=PEM", "ssl.keystore.location=" + server.both,
			"ssl.truststore.type=PEM", "ssl.truststore.location=" + client.cert,
			"listener.name.mutual.ssl.client.auth=required",
			"listener.name.login.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
			fmt.Sprintf(jaas, "plain", "plain.PlainLoginModule", `user_relay="`+password+`"`),
			fmt.Sprintf(jaas, "scram-sha-256", "scram.ScramLoginModule", ""),
			fmt.Sprintf(jaas, "scram-sha-512", "scram.ScramLoginModule", ""),
			fmt.Sprintf(jaas, "oauthbearer", "oauthbearer.OAuthBearerLoginModule", `unsecuredLoginStringClaim_sub="broker"`),
		},
	})
	ca, token := TLS{CA: server.cert}, unsecuredJWT(time.Now().Add(time.Hour))
	right, wrong := Login{User: "relay", PasswordFile: writeFile(t, "\ufeff"+password+"\r\n")}, Login{User: "relay", Password: "s3cret but wrong"}
	oauth := func(l Login) Login { l.OAuthURL = tokenEndpoint(t, token); return l }

	for name, c := range map[string]struct {
		listener string
		flags    Kafka
		refusal  string
	}{
		"TLS":                      {"TLS", Kafka{TLS: ca}, ""},
		"TLS, unknown authority":   {"TLS", Kafka{UseTLS: true}, "certificate"},
		"mutual TLS":               {"MUTUAL", Kafka{TLS: TLS{server.cert, client.cert, client.key}}, ""},
		"mutual TLS, none":         {"MUTUAL", Kafka{TLS: ca}, "tls: "},
		"mutual TLS, a stranger's": {"MUTUAL", Kafka{TLS: TLS{server.cert, stranger.cert, stranger.key}}, "tls: "},
		"PLAIN":                    {"LOGIN", Kafka{TLS: ca, SASL: "plain", Login: right}, ""},
		"PLAIN, wrong":             {"LOGIN", Kafka{TLS: ca, SASL: "plain", Login: wrong}, "SASL_AUTHENTICATION_FAILED"},
		"SCRAM 256":                {"LOGIN", Kafka{TLS: ca, SASL: "scram-sha-256", Login: right}, ""},
		"SCRAM 512":                {"LOGIN", Kafka{TLS: ca, SASL: "SCRAM-SHA-512", Login: right}, ""},
		"SCRAM, wrong":             {"LOGIN", Kafka{TLS: ca, SASL: "scram-sha-512", Login: wrong}, "SASL_AUTHENTICATION_FAILED"},
		"token":                    {"LOGIN", Kafka{TLS: ca, SASL: "oauthbearer", Login: Login{TokenFile: writeFile(t, token)}}, ""},
		"OAuth client":             {"LOGIN", Kafka{TLS: ca, SASL: "oauthbearer", Login: oauth(right)}, ""},
		"OAuth client, wrong":      {"LOGIN", Kafka{TLS: ca, SASL: "oauthbearer", Login: oauth(wrong)}, "invalid_client"},
	} {
		t.Run(name, func(t *testing.T) {
			c.flags.Brokers = broker.ListenerAddrs(c.listener)
			options, err := c.flags.Options(t.Context())
			rig.Check(t, err)
			kafka := rig.Client(t, c.flags.Brokers, options...)
			if c.refusal == "" {
				roundTrip(t, kafka)
				return
			}
			// A broker that rejects a certificate may reset the connection before its alert is read.
			rig.Eventually(t, "the refusal names "+c.refusal, func() bool {
				err := kafka.Ping(t.Context())
				if err == nil || strings.Contains(err.Error(), "s3cret") {
					t.Fatalf("got %v", err)
				}
				return strings.Contains(err.Error(), c.refusal)
			})
		})
	}
}

func roundTrip(t *testing.T, client *kgo.Client) {
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	topic := rig.Name(t)
	_, err := kadm.NewClient(client).CreateTopic(ctx, 1, 1, nil, topic)
	rig.Check(t, err)
	rig.Eventually(t, "a record is acknowledged", func() bool {
		return client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte("v")}).FirstErr() == nil
	})
}

// The mechanism's first message is made without any network: the host only gives its region.
func TestMSKSignsWithTheEnvironmentsCredentials(t *testing.T) {
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_PROFILE": "",
		"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": "s3cret", "AWS_SESSION_TOKEN": "session",
	} {
		t.Setenv(name, value)
	}
	mechanism, err := Kafka{}.mechanism(t.Context(), mskIAM)
	rig.Check(t, err)
	_, first, err := mechanism.Authenticate(t.Context(), "b-1.example.kafka.eu-west-1.amazonaws.com:9098")
	rig.Check(t, err)
	for _, want := range []string{"AKIDEXAMPLE/", "/eu-west-1/kafka-cluster/aws4_request", `"session"`, "x-amz-signature"} {
		if !strings.Contains(string(first), want) || strings.Contains(string(first), "s3cret") {
			t.Errorf("%s lacks %s, or holds the secret", first, want)
		}
	}

	t.Setenv("AWS_PROFILE", "missing")
	flags := Kafka{Brokers: []string{"127.0.0.1:9098"}, SASL: "AWS_MSK_IAM"}
	if _, err := flags.Options(t.Context()); err == nil {
		t.Error("a missing profile was not reported")
	}
	flags.SASL = ""
	if _, err := flags.Options(t.Context()); err != nil {
		t.Errorf("AWS was consulted though its mechanism was not chosen: %v", err)
	}
}
