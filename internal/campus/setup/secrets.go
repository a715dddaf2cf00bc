package setup

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/textfile"
	"github.com/postern/postern/internal/trust"
)

// The files that a party's folder may hold.
const (
	PasswordFile          = "password"
	CallbacksPasswordFile = "callbacks-password"
	TokenFile             = "token"
	KeyFile               = "signing-key.json"
	UsersFile             = "users"
	TrustFile             = "trust.yaml"
)

// Dir is the folder that holds each party's.
type Dir string

// File returns the path of a party's file.
func (d Dir) File(party, name string) string { return filepath.Join(string(d), party, name) }

// Secret returns what a party's file holds, which is made up at random the first time.
func (d Dir) Secret(party, name string) (string, error) { return d.secret(party, name, "") }

func (d Dir) secret(party, name, prefix string) (string, error) {
	file := d.File(party, name)
	secret, err := ReadSecret(file)
	if !errors.Is(err, fs.ErrNotExist) {
		return secret, err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return "", err
	}
	secret = prefix + rand.Text()
	return secret, os.WriteFile(file, []byte(secret+"\n"), 0o600)
}

// ReadSecret reads a file of one line.
func ReadSecret(file string) (string, error) {
	text, err := textfile.Read(file)
	if err != nil {
		return "", err
	}
	secret := strings.TrimSpace(string(text))
	if secret == "" || strings.Contains(secret, "\n") {
		return "", fmt.Errorf("%s must hold one secret, on one line", file)
	}
	return secret, nil
}

// makeKeys gives each signer a key, and has those who hear from it trust that key for its types alone.
func (d Dir) makeKeys() error {
	for _, signer := range []struct {
		party, source  string
		types, readers []string
	}{
		{ReservationsRelay, ReservationsSource, []string{"AulaReservada", "ReservaCancelada"}, []string{Access, Notices}},
		{NoticesRelay, NoticesSource, []string{"aviso.entregado"}, []string{NoticesWebhook}},
		{NoticesWebhook, NoticesSource, []string{"aviso.entregado"}, []string{Reservations, Access}},
	} {
		file := d.File(signer.party, KeyFile)
		if err := keys.New(signer.source).Save(file); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		key, err := keys.Load(file)
		if err != nil {
			return err
		}
		for _, reader := range signer.readers {
			if err := trust.Add(d.File(reader, TrustFile), signer.source, signer.types, key.Public()); err != nil {
				return err
			}
		}
	}
	return nil
}
