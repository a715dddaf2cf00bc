package connect

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/textfile"
)

// TLS is the flags that name a private authority and a client certificate.
type TLS struct {
	CA   string `name:"ca" placeholder:"FILE" help:"PEM certificates to trust in place of the system's."`
	Cert string `placeholder:"FILE" help:"PEM client certificate, for mutual TLS."`
	Key  string `placeholder:"FILE" help:"PEM private key of the client certificate."`
}

// Config returns the client's settings. prefix starts the flags' names in errors, such as "--kafka-".
func (t TLS) Config(prefix string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.CA != "" {
		authorities, err := textfile.Read(t.CA)
		if err != nil {
			return nil, fmt.Errorf("%sca: %w", prefix, err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("%sca: %s holds no PEM certificate; convert a JKS or PKCS #12 store to PEM first", prefix, t.CA)
		}
	}
	if (t.Cert == "") != (t.Key == "") {
		return nil, cli.Usagef("mutual TLS needs both %scert and %[1]skey", prefix)
	}
	if t.Cert == "" {
		return config, nil
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return keys.LoadCertificate(prefix, t.Cert, t.Key)
	}
	if _, err := config.GetClientCertificate(nil); err != nil {
		return nil, err
	}
	return config, nil
}
