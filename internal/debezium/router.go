package debezium

import (
	"regexp"
	"slices"
	"strings"
)

const (
	routerClass    = "io.debezium.transforms.outbox.EventRouter"
	decoderClass   = "io.debezium.connector.postgresql.transforms.DecodeLogicalDecodingMessageContent"
	predicateClass = "org.apache.kafka.connect.transforms.predicates.TopicNameMatches"
)

// The router's own fields, as indexes of router.fields. The additional ones follow.
const (
	fieldID = iota
	fieldKey
	fieldRoute
	fieldPayload
	fieldTimestamp
	fieldVersion
	fieldTrace
	fieldType
	ownFields
)

// The places of an additional field.
const (
	inHeader    = "header"
	inEnvelope  = "envelope"
	inPartition = "partition"
)

// field is a column, or a member of a logical message, that the router reads.
type field struct {
	setting  string // what names it
	name     string // empty if the router does without
	optional bool
	place    string
	alias    string
}

// router holds the options of the event router, and of the transform that feeds it logical messages.
type router struct {
	fields     []field
	renamer    renamer
	enveloped  bool
	tombstones bool
	onUpdate   string
	expand     bool
	payloads   inference
	// applies matches the topics that the router sees, if a predicate narrows them.
	applies *regexp.Regexp

	messages bool
	contents inference
}

func readTransforms(s *settings) (r router) {
	for _, alias := range s.list("transforms") {
		prefix := "transforms." + alias + "."
		switch class := s.required(prefix + "type"); {
		case r.fields == nil && isClass(class, routerClass, ""):
			r.readRouter(s, prefix)
			r.applies = readPredicate(s, prefix)
		case r.fields == nil && isClass(class, decoderClass, ""):
			r.messages, r.contents.keepNulls = true, s.flag(prefix+"fields.null.include", false)
			if s.has(prefix + "predicate") {
				s.refuse(prefix+"predicate", "Postern decodes every logical message; choose among them with message.prefix.include.list")
			}
		default:
			s.refuse(prefix+"type", "Postern reproduces one EventRouter, with nothing after it and only "+
				"DecodeLogicalDecodingMessageContent before it, and this is %q", s.raw[prefix+"type"])
		}
	}
	if r.fields == nil {
		s.refuse("transforms", "it has no %s; Postern replaces the outbox router, not the capture of other tables", routerClass)
	}
	return r
}

func (r *router) readRouter(s *settings, prefix string) {
	own := func(option, fallback string, optional bool) field {
		f := field{setting: prefix + option, name: s.text(prefix+option, fallback), optional: optional}
		if f.name == "" && fallback != "" && !optional {
			s.refuse(f.setting, "it is empty; name a column")
		}
		return f
	}
	r.fields = []field{
		fieldID:        own("table.field.event.id", "id", false),
		fieldKey:       own("table.field.event.key", "aggregateid", false),
		fieldRoute:     own("route.by.field", "aggregatetype", false),
		fieldPayload:   own("table.field.event.payload", "payload", false),
		fieldTimestamp: own("table.field.event.timestamp", "", false),
		fieldVersion:   own("table.field.event.schema.version", "", false),
		fieldTrace:     own("tracing.span.context.field", "tracingspancontext", true),
		fieldType:      own("table.field.event.type", "type", true),
	}
	r.readPlacements(s, prefix)
	if !r.enveloped {
		r.fields[fieldVersion].name = ""
	}
	r.renamer = readRenamer(s, prefix+"route.topic.regex", prefix+"route.topic.replacement")
	r.tombstones = s.flag(prefix+"route.tombstone.on.empty.payload", false)
	r.onUpdate = s.choice(s.either(prefix+"table.op.invalid.behavior", prefix+"debezium.op.invalid.behavior"), "warn", "error", "fatal")
	r.payloads.keepNulls = s.choice(prefix+"table.json.payload.null.behavior", "ignore", "optional_bytes") != "ignore"
	r.payloads.keepEmpty = s.choice(prefix+"table.json.payload.empty.array.behavior", "ignore", "optional_string") != "ignore"
	if r.expand = s.flag(prefix+"table.expand.json.payload", false); r.expand {
		s.choice(prefix+"field.name.adjustment.mode", "none")
	}
}

func (r *router) readPlacements(s *settings, prefix string) {
	optional := s.choice(prefix+"table.field.additional.missing", "error", "ignore") == "ignore"
	optional = !s.flag(prefix+"table.fields.additional.error.on.missing", true) || optional
	setting := prefix + "table.fields.additional.placement"
	inside := []string{"payload"}
	for _, item := range s.list(setting) {
		parts := strings.Split(strings.TrimRight(item, ":"), ":")
		if len(parts) != 2 && len(parts) != 3 {
			s.refuse(setting, "each item must be column:placement or column:placement:alias")
			continue
		}
		f := field{setting: setting, name: strings.TrimSpace(parts[0]), optional: optional, place: strings.ToLower(strings.TrimSpace(parts[1]))}
		if f.alias = f.name; len(parts) == 3 {
			f.alias = strings.TrimSpace(parts[2])
		}
		switch {
		case f.name == "" || f.place != inHeader && f.place != inEnvelope && f.place != inPartition:
			s.refuse(setting, "each item needs a column, and header, envelope or partition as its placement")
		case f.place == inEnvelope && slices.Contains(inside, f.alias):
			s.refuse(setting, "the envelope would have two fields named %q", f.alias)
		case f.place == inEnvelope:
			r.enveloped, inside = true, append(inside, f.alias)
		case f.place == inHeader && f.alias == traceParent:
			r.fields[fieldTrace].name = "" // the writer passes the trace on by itself
		}
		r.fields = append(r.fields, f)
	}
}

// readPredicate accepts the usual guard that keeps heartbeats from the router.
func readPredicate(s *settings, prefix string) *regexp.Regexp {
	s.list("predicates")
	alias := s.text(prefix+"predicate", "")
	if alias == "" {
		return nil
	}
	s.choice(prefix+"negate", "false")
	if prefix = "predicates." + alias + "."; !isClass(s.required(prefix+"type"), predicateClass, "") {
		s.refuse(prefix+"type", "the only predicate that Postern can honour is TopicNameMatches")
		return nil
	}
	pattern, err := compileJava(s.required(prefix + "pattern"))
	if err != nil {
		s.refuse(prefix+"pattern", "%v", err)
	}
	return pattern
}
