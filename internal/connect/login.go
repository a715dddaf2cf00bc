package connect

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/textfile"
)

const oauthTimeout = 10 * time.Second

// Login is the flags that say who connects: a user and password, a bearer token, or an OAuth client.
type Login struct {
	User         string   `placeholder:"NAME" help:"User name, or OAuth client id."`
	Password     string   `placeholder:"SECRET" help:"Password, or OAuth client secret. Prefer the file or the environment."`
	PasswordFile string   `placeholder:"FILE" help:"File that holds the password."`
	Token        string   `placeholder:"SECRET" help:"Bearer token. Prefer the file or the environment."`
	TokenFile    string   `placeholder:"FILE" help:"File that holds the bearer token."`
	OAuthURL     string   `name:"oauth-url" placeholder:"URL" help:"OAuth token endpoint that gives bearer tokens for the user and password."`
	OAuthScopes  []string `name:"oauth-scopes" placeholder:"SCOPE" help:"Scopes to ask the token endpoint for."`
}

// source gives the current value of a secret.
type source func() (string, error)

func (l Login) hasPassword() bool { return l.User != "" || l.Password != "" || l.PasswordFile != "" }
func (l Login) hasToken() bool    { return l.Token != "" || l.TokenFile != "" || l.OAuthURL != "" }

// password returns the password's source. prefix starts the flags' names, such as "--kafka-".
func (l Login) password(prefix string) (source, error) {
	if l.User == "" {
		return nil, cli.Usagef("%suser is required with a password", prefix)
	}
	return secretSource(prefix+"password", l.Password, l.PasswordFile)
}

// token returns the bearer token's source.
func (l Login) token(ctx context.Context, prefix string) (source, error) {
	if l.OAuthURL == "" {
		return secretSource(prefix+"token", l.Token, l.TokenFile)
	}
	if l.Token != "" || l.TokenFile != "" {
		return nil, cli.Usagef("give either a token or %soauth-url, not both", prefix)
	}
	endpoint, err := HTTPURL(prefix+"oauth-url", l.OAuthURL)
	if err != nil {
		return nil, err
	}
	endpoint.User = nil
	password, err := l.password(prefix)
	if err != nil {
		return nil, err
	}
	// A client that is draining after a signal still has to log in.
	ctx = context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, &http.Client{Timeout: oauthTimeout})
	tokens := oauth2.ReuseTokenSource(nil, oauthClient(func() (*oauth2.Token, error) {
		clientSecret, err := password()
		if err != nil {
			return nil, err
		}
		config := clientcredentials.Config{ClientID: l.User, ClientSecret: clientSecret, TokenURL: endpoint.String(), Scopes: l.OAuthScopes}
		return config.Token(ctx)
	}))
	return func() (string, error) {
		token, err := tokens.Token()
		if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
			// The body is left out, because some servers echo the request.
			return "", fmt.Errorf("%soauth-url answered %s %q: check the client id, secret and scopes", prefix, refused.Response.Status, refused.ErrorCode)
		}
		if err != nil {
			return "", fmt.Errorf("get a token from %soauth-url: %w", prefix, err)
		}
		return token.AccessToken, nil
	}, nil
}

type oauthClient func() (*oauth2.Token, error)

func (c oauthClient) Token() (*oauth2.Token, error) { return c() }

// secretSource reads the secret once, so that a mistake shows at the start.
func secretSource(flag, value, file string) (source, error) {
	read := func() (string, error) { return secret(flag, value, file) }
	_, err := read()
	return read, err
}

func secret(flag, value, file string) (string, error) {
	if (value == "") == (file == "") {
		return "", cli.Usagef("give exactly one of %s and %[1]s-file", flag)
	}
	if file == "" {
		return value, nil
	}
	text, err := textfile.Read(file)
	if err != nil {
		return "", fmt.Errorf("%s-file: %w", flag, err)
	}
	value = strings.TrimRight(string(text), "\r\n")
	if value == "" {
		return "", fmt.Errorf("%s-file: %s is empty", flag, file)
	}
	return value, nil
}
