package trust

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/postern/postern/internal/envelope"
	"github.com/postern/postern/internal/httpsig"
	"github.com/postern/postern/internal/seal"
)

// RecordTolerance is how far ahead of this clock a record's signing time may lie.
const RecordTolerance = 5 * time.Minute

// A Verdict says who sent a record. With a refusal, it holds only what the record claims.
type Verdict struct {
	Signer
	// Headers are a record's headers before its signature. No other may be believed.
	Headers []kgo.RecordHeader
}

// VerifyRecord checks a record's producer, signature and signing time. The producer is the one given, or
// if that is empty the record's ce_source. A backlog is rightly old, so no age is refused here.
// It may wait a few seconds for a JWKS.
func (s *Store) VerifyRecord(ctx context.Context, r *kgo.Record, producer string, now time.Time) (Verdict, *Refusal) {
	covered, value, signed := seal.Split(r.Headers)
	v := Verdict{Signer: Signer{Producer: producer}, Headers: covered}
	proof, malformed := seal.Parse(value)
	p := s.current(ctx)
	from := p.producers[producer]
	if producer == "" {
		source := lastValue(covered, envelope.Source)
		if from = p.producers[string(source)]; from == nil {
			v.Producer = string(source)
		}
	}
	if from == nil {
		v.KeyID = string(proof.KeyID)
		return v, unknownProducer(v.Producer)
	}
	v.Producer = from.name
	switch {
	case from.unsigned:
		return v, nil
	case !signed:
		return v, refuse(NoSignature, "the record has no %s header", envelope.Signature)
	case malformed != nil:
		return v, refuse(MalformedSignature, "%s", malformed)
	}

	k := from.keys[string(proof.KeyID)] // a look-up that does not allocate
	if k == nil {
		var refusal *Refusal
		v.KeyID = string(proof.KeyID)
		if k, refusal = s.lateKey(ctx, from, v.KeyID); refusal != nil {
			return v, refusal
		}
	}
	v.KeyID = k.ID
	if refusal := k.vouches(proof.SignedAt); refusal != nil {
		return v, refusal
	}
	topic, mirrored := p.mirrors[r.Topic]
	if !mirrored {
		topic = r.Topic
	}
	if !s.verifier.Verify(k.public, &proof, topic, r, covered) {
		return v, refuse(BadSignature, "the signature does not match: the record was changed, or was not signed for partition %d of %s", r.Partition, topic)
	}
	return v, notAhead(proof.SignedAt, now, RecordTolerance)
}

// lastValue reads a repeated header as envelope.Meta does.
func lastValue(headers []kgo.RecordHeader, name string) []byte {
	for i := len(headers) - 1; i >= 0; i-- {
		if headers[i].Key == name {
			return headers[i].Value
		}
	}
	return nil
}

// A Receiver is where and when callbacks are taken.
type Receiver struct {
	PublicURL *url.URL      // the address as senders write it
	Window    time.Duration // how long a signature is good for
	Tolerance time.Duration // how far the sender's clock may be off, either way
}

// VerifyRequest checks a callback's producer, signature and signing time, and returns its event.
// The event of an unsigned producer may lack any field but Source. It may wait a few seconds for a JWKS.
func (s *Store) VerifyRequest(req *http.Request, body []byte, at Receiver, now time.Time) (httpsig.Event, *Refusal) {
	event, err := httpsig.ReadEvent(req.Header)
	if err != nil {
		return event, refuse(MalformedSignature, "%s", err)
	}
	from := s.current(req.Context()).producers[event.Source]
	if from == nil {
		return event, unknownProducer(event.Source)
	}
	if from.unsigned {
		return event, nil
	}
	signature, err := httpsig.Parse(req.Header)
	if errors.Is(err, httpsig.ErrUnsigned) {
		return event, refuse(NoSignature, "%s", err)
	}
	if err == nil {
		err = signature.Covers(req.Header)
	}
	if err != nil {
		return event, refuse(MalformedSignature, "%.200s", err)
	}
	if refusal := s.checkRequest(from, signature, req, body, at); refusal != nil {
		return event, refusal
	}
	earliest := now.Add(-at.Tolerance)
	if signature.Created.Add(at.Window).Before(earliest) || !signature.Expires.IsZero() && signature.Expires.Before(earliest) {
		return event, refuse(Expired, "signed at %s, and it is %s: sign each attempt afresh, and check both clocks", stamp(signature.Created), stamp(now))
	}
	return event, notAhead(signature.Created, now, at.Tolerance)
}

func (s *Store) checkRequest(from *producer, signature *httpsig.Signature, req *http.Request, body []byte, at Receiver) (refusal *Refusal) {
	k := from.keys[signature.KeyID]
	if k == nil {
		if k, refusal = s.lateKey(req.Context(), from, signature.KeyID); refusal != nil {
			return refusal
		}
	}
	if refusal = k.vouches(signature.Created); refusal != nil {
		return refusal
	}
	if err := signature.Verify(k.public, req, httpsig.Target(req, at.PublicURL), body); err != nil {
		return refuse(BadSignature, "%.200s", err)
	}
	return nil
}

// Permit checks that a verified producer may send a type.
func (s *Store) Permit(producer, eventType string) *Refusal {
	from := s.policy.Load().producers[producer]
	if from == nil {
		return unknownProducer(producer)
	}
	if slices.Contains(from.types, eventType) || slices.Contains(from.types, AnyType) {
		return nil
	}
	return refuse(NotPermitted, "the trust file does not let %q send %.100q", producer, eventType)
}

// lateKey asks the producer's JWKS for a key that is not known yet.
func (s *Store) lateKey(ctx context.Context, from *producer, id string) (*key, *Refusal) {
	if from.remote != nil {
		s.lookFor(ctx, from.remote)
		if now := s.policy.Load().producers[from.name]; now != nil && now.keys[id] != nil {
			return now.keys[id], nil
		}
		if from.remote.state.Load().err != nil {
			return nil, refuse(KeysUnavailable, "key %.100q is not known, and the JWKS of %q is down", id, from.name)
		}
	}
	return nil, refuse(UnknownKey, "key %.100q is not trusted for %q", id, from.name)
}

func unknownProducer(name string) *Refusal {
	if name == "" {
		return refuse(UnknownProducer, "the message names no producer")
	}
	return refuse(UnknownProducer, "producer %.100q is not trusted", name)
}

func notAhead(signedAt, now time.Time, tolerance time.Duration) *Refusal {
	if signedAt.After(now.Add(tolerance)) {
		return refuse(Future, "signed at %s, but it is %s: check both clocks", stamp(signedAt), stamp(now))
	}
	return nil
}
