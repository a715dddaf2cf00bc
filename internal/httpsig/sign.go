package httpsig

import (
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/postern/postern/internal/keys"
)

// Sign makes req a signed callback of event (Authentic). body is the request's JSON body.
func Sign(req *http.Request, body []byte, event Event, key *keys.Private, now time.Time) error {
	event.Write(req.Header)
	req.Header.Set("Content-Type", "application/json")
	digest := sha256.Sum256(body)
	req.Header.Set(headerDigest, member("sha-256", digest[:]))

	input := httpsfv.InnerList{Params: httpsfv.NewParams()}
	for _, name := range components {
		if needed(req.Header, name) {
			input.Items = append(input.Items, httpsfv.NewItem(name))
		}
	}
	input.Params.Add("created", now.Unix())
	input.Params.Add("keyid", key.ID)
	input.Params.Add("alg", algorithm)
	input.Params.Add("tag", label) // unlike a label it is signed, so a receiver can select by it
	text, err := base(req, req.URL, input)
	if err != nil {
		return err
	}
	params, err := httpsfv.Marshal(httpsfv.List{input})
	if err != nil {
		return err
	}
	signature := key.Sign(text)
	req.Header.Set(headerInput, label+"="+params)
	req.Header.Set(headerSignature, member(label, signature[:]))
	return nil
}

// member writes a dictionary of one byte sequence.
func member(name string, value []byte) string {
	return name + "=:" + base64.StdEncoding.EncodeToString(value) + ":"
}
