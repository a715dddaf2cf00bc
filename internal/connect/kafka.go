package connect

import (
	"context"
	"fmt"
	"strings"

	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/postern/postern/internal/cli"
)

const (
	kafkaPrefix = "--kafka-"
	mskIAM      = "aws-msk-iam"
)

// Kafka is the flags that reach the brokers.
type Kafka struct {
	Brokers         []string          `placeholder:"HOST:PORT" help:"Kafka brokers to start from."`
	UseTLS          bool              `name:"kafka-tls" group:"Kafka security" help:"Use TLS. A CA, a certificate or aws-msk-iam implies it."`
	TLS             TLS               `embed:"" prefix:"kafka-" group:"Kafka security"`
	SASL            string            `name:"kafka-sasl" group:"Kafka security" placeholder:"MECHANISM" help:"plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam."`
	Login           Login             `embed:"" prefix:"kafka-" group:"Kafka security"`
	OAuthExtensions map[string]string `name:"kafka-oauth-extensions" group:"Kafka security" help:"SASL extensions to send with a bearer token."`
}

// Options returns the client options for the brokers, TLS and SASL.
func (k Kafka) Options(ctx context.Context) ([]kgo.Opt, error) {
	if len(k.Brokers) == 0 {
		return nil, cli.Usagef("--brokers is required, such as localhost:9092")
	}
	brokers := make([]string, len(k.Brokers))
	for i, broker := range k.Brokers {
		brokers[i] = strings.TrimSpace(broker)
		if brokers[i] == "" || strings.ContainsAny(broker, "/@") {
			return nil, cli.Usagef("--brokers takes HOST:PORT,... with no scheme or user; see --kafka-tls and --kafka-sasl")
		}
	}
	options := []kgo.Opt{kgo.SeedBrokers(brokers...)}

	name := strings.ReplaceAll(strings.ToLower(k.SASL), "_", "-") // Java's spellings work too
	if k.UseTLS || k.TLS != (TLS{}) || name == mskIAM {
		config, err := k.TLS.Config(kafkaPrefix)
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	if name == "" {
		if k.Login.hasPassword() || k.Login.hasToken() {
			return nil, cli.Usagef("Kafka credentials need --kafka-sasl, such as scram-sha-512")
		}
		return options, nil
	}
	mechanism, err := k.mechanism(ctx, name)
	if err != nil {
		return nil, err
	}
	return append(options, kgo.SASL(mechanism)), nil
}

func (k Kafka) mechanism(ctx context.Context, name string) (sasl.Mechanism, error) {
	switch name {
	case "plain":
		password, err := k.Login.password(kafkaPrefix)
		return plain.Plain(func(context.Context) (plain.Auth, error) {
			pass, err := password()
			return plain.Auth{User: k.Login.User, Pass: pass}, err
		}), err
	case "scram-sha-256":
		return k.scram(scram.Sha256)
	case "scram-sha-512":
		return k.scram(scram.Sha512)
	case "oauthbearer":
		token, err := k.Login.token(ctx, kafkaPrefix)
		return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
			bearer, err := token()
			return oauth.Auth{Token: bearer, Extensions: k.OAuthExtensions}, err
		}), err
	case mskIAM:
		return awsIAM(ctx)
	}
	return nil, cli.Usagef("--kafka-sasl %q is not one of plain, scram-sha-256, scram-sha-512, oauthbearer and aws-msk-iam", k.SASL)
}

func (k Kafka) scram(variant func(func(context.Context) (scram.Auth, error)) sasl.Mechanism) (sasl.Mechanism, error) {
	password, err := k.Login.password(kafkaPrefix)
	return variant(func(context.Context) (scram.Auth, error) {
		pass, err := password()
		return scram.Auth{User: k.Login.User, Pass: pass}, err
	}), err
}

// awsIAM is the only path to the AWS credential chain, which may end at the instance's metadata service.
func awsIAM(ctx context.Context) (sasl.Mechanism, error) {
	config, err := awsconfig.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("load the AWS configuration: %w", err)
	}
	return aws.ManagedStreamingIAM(func(ctx context.Context) (aws.Auth, error) {
		found, err := config.Credentials.Retrieve(ctx)
		if err != nil {
			return aws.Auth{}, fmt.Errorf("find AWS credentials: %w", err)
		}
		return aws.Auth{AccessKey: found.AccessKeyID, SecretKey: found.SecretAccessKey, SessionToken: found.SessionToken}, nil
	}), nil
}
