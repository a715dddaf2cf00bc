// Only the programs edit trust files, and the consumer library builds everywhere.
//go:build unix

package trust

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/postern/postern/internal/keys"
)

// Add lists keys and types for a producer in a trust file, which it creates if need be. A key that is
// already there takes the new validity, but its material never changes and a revocation is never undone.
func Add(file, producer string, types []string, jwks ...keys.JWK) error {
	return edit(file, func(root *yaml.Node, d *document) error {
		before := d.Producers[producer]
		if before.Types == nil && len(types) == 0 {
			return fmt.Errorf("producer %q is new to %s: name the event types that it may send with --types", producer, file)
		}
		node := child(child(root, "producers", yaml.MappingNode), producer, yaml.MappingNode)
		for _, name := range types {
			addName(node, "types", name)
		}
		list := child(node, "keys", yaml.SequenceNode)
		for _, jwk := range jwks {
			i := slices.IndexFunc(before.Keys, func(k keys.JWK) bool { return k.ID == jwk.ID })
			if i >= 0 && i < len(list.Content) {
				if err := update(list.Content[i], before.Keys[i], jwk); err != nil {
					return err
				}
				continue
			}
			item := &yaml.Node{}
			if err := item.Encode(jwk); err != nil {
				return err
			}
			list.Content = append(list.Content, item)
		}
		return nil
	})
}

// update keeps what the newer copy does not say, so that adding a key again cannot bring it out of retirement.
func update(node *yaml.Node, old, jwk keys.JWK) error {
	if old.X != jwk.X {
		return fmt.Errorf("another key is already listed as %q, and a key is never overwritten", jwk.ID)
	}
	for name, bound := range map[string]keys.Time{"not_before": jwk.NotBefore, "not_after": jwk.NotAfter} {
		if !bound.IsZero() {
			child(node, name, yaml.ScalarNode).SetString(stamp(bound.Time))
		}
	}
	if jwk.Revoked {
		return child(node, "revoked", yaml.ScalarNode).Encode(true)
	}
	return nil
}

// Revoke lists a key id as revoked for each producer that has the key or, failing that, a JWKS that may.
// It returns those producers.
func Revoke(file, id string) (producers []string, err error) {
	err = edit(file, func(root *yaml.Node, d *document) error {
		var withJWKS []string
		for name, e := range d.Producers {
			if slices.ContainsFunc(e.Keys, func(k keys.JWK) bool { return k.ID == id }) {
				producers = append(producers, name)
			} else if e.JWKS != "" {
				withJWKS = append(withJWKS, name)
			}
		}
		if len(producers) == 0 {
			producers = withJWKS
		}
		if len(producers) == 0 {
			return fmt.Errorf("%s lists no key %q", file, id)
		}
		for _, name := range producers {
			addName(child(child(root, "producers", yaml.MappingNode), name, yaml.MappingNode), "revoked", id)
		}
		return nil
	})
	slices.Sort(producers)
	return producers, err
}

// edit changes the file's syntax tree, which keeps its comments, and writes it only if it is still valid.
func edit(file string, change func(root *yaml.Node, d *document) error) error {
	locked, err := lock(file)
	if err != nil {
		return err
	}
	defer locked.close()
	text, d, err := readDocument(file)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errNoProducers) {
		d, err = &document{}, nil
	}
	if err != nil {
		return err
	}
	var tree yaml.Node
	if err = yaml.Unmarshal(text, &tree); err == nil && tree.IsZero() { // nothing, or only comments
		err = yaml.Unmarshal(append(text, "\nproducers:\n"...), &tree)
	}
	if err != nil {
		return err
	}
	if shares(&tree) {
		return fmt.Errorf("%s uses YAML aliases, so one change could reach several producers: edit it by hand", file)
	}
	if err := change(tree.Content[0], d); err != nil {
		return err
	}
	if text, err = render(&tree, filepath.Ext(file) == ".json"); err != nil {
		return err
	}
	if _, err := parseDocument(text); err != nil {
		return fmt.Errorf("%s is unchanged: %w", file, err)
	}
	return locked.replace(text)
}

func shares(node *yaml.Node) bool {
	return node.Kind == yaml.AliasNode || slices.ContainsFunc(node.Content, shares)
}

// child returns a mapping's value, which it makes if that is missing or null.
func child(mapping *yaml.Node, name string, kind yaml.Kind) *yaml.Node {
	for i := 0; i < len(mapping.Content); i += 2 {
		if value := mapping.Content[i+1]; mapping.Content[i].Value == name {
			if value.Kind != kind {
				*value = yaml.Node{Kind: kind}
			}
			return value
		}
	}
	value := &yaml.Node{Kind: kind}
	mapping.Content = append(mapping.Content, scalar(name), value)
	return value
}

func addName(mapping *yaml.Node, field, name string) {
	list := child(mapping, field, yaml.SequenceNode)
	if len(list.Content) == 0 {
		list.Style = yaml.FlowStyle
	}
	if !slices.ContainsFunc(list.Content, func(item *yaml.Node) bool { return item.Value == name }) {
		list.Content = append(list.Content, scalar(name))
	}
}

func scalar(text string) *yaml.Node {
	node := &yaml.Node{}
	node.SetString(text)
	return node
}
