package keys

import (
	"crypto/tls"
	"fmt"

	"github.com/postern/postern/internal/textfile"
)

// LoadCertificate reads a TLS certificate chain and its key. prefix starts their flags' names, such as "--kafka-".
func LoadCertificate(prefix, certFile, keyFile string) (*tls.Certificate, error) {
	chain, err := textfile.Read(certFile)
	if err != nil {
		return nil, fmt.Errorf("%scert: %w", prefix, err)
	}
	key, err := textfile.Read(keyFile)
	if err != nil {
		return nil, fmt.Errorf("%skey: %w", prefix, err)
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("%scert and %[1]skey must be a PEM certificate and its unencrypted key: %w", prefix, err)
	}
	return &pair, nil
}
