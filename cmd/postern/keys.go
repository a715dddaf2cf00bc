package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/keys"
	"github.com/postern/postern/internal/textfile"
	"github.com/postern/postern/internal/trust"
)

type keysCmd struct {
	New    keysNewCmd    `cmd:"" help:"Write a private key to a new file, and print its public JWK."`
	Public keysPublicCmd `cmd:"" help:"Print the public halves of private keys, as a JWK set."`
	Trust  keysTrustCmd  `cmd:"" help:"Add a producer's public JWK or JWK set to a trust file."`
	Rotate keysRotateCmd `cmd:"" help:"Make a key's successor, and print a JWK set that retires the old key after an overlap."`
	Revoke keysRevokeCmd `cmd:"" help:"Have a trust file refuse all that a key ever signed."`
}

// trustEdit is the flags that put keys into a trust file.
type trustEdit struct {
	Trust string   `placeholder:"FILE" help:"Trust file to add to. It is created if need be."`
	Types []string `placeholder:"TYPE" help:"Event types that the producer may send, or '*' for all. Needed for a producer that is new to the trust file."`
}

// saveAndTrust leaves no key behind if the trust file refuses it, so that the command can be corrected and repeated.
func (e trustEdit) saveAndTrust(key *keys.Private, file string, public ...keys.JWK) error {
	if e.Trust == "" && len(e.Types) > 0 {
		return cli.Usagef("--types needs --trust, the file to list them in")
	}
	if err := key.Save(file); err != nil || e.Trust == "" {
		return err
	}
	if err := trust.Add(e.Trust, key.Source, e.Types, public...); err != nil {
		return errors.Join(err, os.Remove(file))
	}
	return nil
}

type keysNewCmd struct {
	Source    string `required:"" placeholder:"NAME" help:"Producer that the key signs for."`
	Out       string `required:"" placeholder:"FILE" help:"File for the private key. It must not exist."`
	trustEdit `embed:""`
}

func (c *keysNewCmd) Run(out cli.Output) error {
	if c.Source == "" {
		return cli.Usagef("--source must name the producer")
	}
	key := keys.New(c.Source)
	if err := c.saveAndTrust(key, c.Out, key.Public()); err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(key.Public()) // one line, which pastes into YAML at any indentation
}

type keysPublicCmd struct {
	Files []string `arg:"" name:"file" help:"Private key files."`
}

func (c *keysPublicCmd) Run(out cli.Output) error {
	var set keys.Set
	for _, file := range c.Files {
		key, err := keys.Load(file)
		if err != nil {
			return err
		}
		set.Keys = append(set.Keys, key.Public())
	}
	return out.JSON(set)
}

type keysTrustCmd struct {
	File      string `arg:"" help:"File with the public JWK or JWK set; - for standard input."`
	Source    string `placeholder:"NAME" help:"Producer to trust the keys for; by default the one that they name."`
	trustEdit `embed:""`
}

func (c *keysTrustCmd) Run(out cli.Output) error {
	if c.Trust == "" {
		return cli.Usagef("--trust is required: the trust file to add to")
	}
	text, err := readFileOrStdin(c.File)
	if err != nil {
		return err
	}
	public, err := keys.ParsePublic(text)
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	if c.Source == "" {
		c.Source = public[0].Source
	}
	if c.Source == "" {
		return cli.Usagef("the key names no producer: give --source")
	}
	if err := trust.Add(c.Trust, c.Source, c.Types, public...); err != nil {
		return err
	}
	for _, key := range public {
		out.Printf("%s lists key %q for %q\n", c.Trust, key.ID, c.Source)
	}
	return nil
}

func readFileOrStdin(file string) ([]byte, error) {
	if file != "-" {
		return textfile.Read(file)
	}
	raw, err := io.ReadAll(os.Stdin)
	if err != nil {
		return nil, err
	}
	return textfile.Decode(raw)
}

type keysRotateCmd struct {
	Key       string        `required:"" placeholder:"FILE" help:"The private key in use. Its file is left as it is."`
	Out       string        `required:"" placeholder:"FILE" help:"File for the new private key. It must not exist."`
	Overlap   time.Duration `default:"168h" help:"How long the old key may still sign."`
	trustEdit `embed:""`
}

func (c *keysRotateCmd) Run(log *slog.Logger, out cli.Output) error {
	if c.Overlap < 0 {
		return cli.Usagef("--overlap cannot be negative; to disown what a key has signed, revoke it")
	}
	old, err := keys.Load(c.Key)
	if err != nil {
		return err
	}
	key, retired := keys.New(old.Source), old.Public()
	retired.NotAfter.Time = time.Now().Add(c.Overlap + time.Second).Truncate(time.Second).UTC()
	set := keys.Set{Keys: []keys.JWK{retired, key.Public()}}
	if err := c.saveAndTrust(key, c.Out, set.Keys...); err != nil {
		return err
	}
	log.Info("give consumers this set, then start signing with the new key", "file", c.Out, "before", retired.NotAfter.Time)
	return out.JSON(set)
}

type keysRevokeCmd struct {
	ID    string `arg:"" name:"key-id" help:"The key's \"kid\"."`
	Trust string `required:"" placeholder:"FILE" help:"Trust file to revoke it in."`
}

func (c *keysRevokeCmd) Run(out cli.Output) error {
	producers, err := trust.Revoke(c.Trust, c.ID)
	if err != nil {
		return err
	}
	for _, producer := range producers {
		out.Printf("%s revokes key %q for %q\n", c.Trust, c.ID, producer)
	}
	return nil
}
