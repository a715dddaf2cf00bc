package connect

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/postern/postern/internal/rig"
)

func writeFile(t *testing.T, content string) string {
	file := filepath.Join(t.TempDir(), "file")
	rig.Check(t, os.WriteFile(file, []byte(content), 0o600))
	return file
}

// identity is a self-signed certificate for 127.0.0.1, as PEM files.
type identity struct{ cert, key, both string }

func newIdentity(t *testing.T, name string) identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rig.Check(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	rig.Check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	rig.Check(t, err)
	certPEM := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))
	keyPEM := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
	return identity{writeFile(t, certPEM), writeFile(t, keyPEM), writeFile(t, keyPEM+certPEM)}
}
