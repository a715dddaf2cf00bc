package debezium

import (
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/postern/postern/internal/connect"
)

// format is one of Connect's ways of writing a key, value or header.
type format int

const (
	formatNone   format = iota // a binary converter with no delegate
	formatHeader               // SimpleHeaderConverter
	formatString
	formatJSON
	formatAvro
)

// converter is a Connect converter.
type converter struct {
	setting string
	binary  bool // bytes pass as they are, and the rest goes by format
	format  format
	schemas bool // JSON is wrapped with its schema
	// registry frames Avro keys, or checks ready-made Avro values. Its URL may be empty.
	registry   connect.Registry
	noRegister bool
}

func (c *Connector) readConverters(s *settings, registry connect.Registry) {
	c.key, c.value = readConverter(s, "key.converter", registry), readConverter(s, "value.converter", registry)
	c.header = converter{setting: "header.converter", format: formatHeader}
	if s.has(c.header.setting) {
		c.header = readConverter(s, c.header.setting, registry)
	}
	if c.key.format == formatAvro && c.key.registry.URL == "" {
		s.refuse(c.key.setting, "Avro keys need key.converter.schema.registry.url, or --registry")
	}
	for _, other := range []*converter{&c.value, &c.header} {
		if other.format == formatAvro {
			if other.format = formatNone; !other.binary {
				s.refuse(other.setting, "Postern reproduces AvroConverter only for string keys; for Avro values, move to contracts")
			}
		}
	}
	if c.enveloped && c.value.schemas { // the envelope's schema is named after the table's topic
		s.choice("schema.name.adjustment.mode", "none")
		s.choice("topic.delimiter", ".")
		s.choice("topic.naming.strategy", "io.debezium.schema.schematopicnamingstrategy")
	}
}

func readConverter(s *settings, setting string, registry connect.Registry) converter {
	c := converter{setting: setting, registry: registry}
	if !s.has(setting) {
		s.refuse(setting, "the file does not name it, so it came from the Connect worker, and it decides the bytes. "+
			"Copy the worker's %s and its %[1]s.* settings into this file. Debezium's container image, unless told otherwise, has "+
			"%[1]s=org.apache.kafka.connect.json.JsonConverter with %[1]s.schemas.enable=true", setting)
		return c
	}
	class := s.text(setting, "")
	is := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return isClass(class, name, "Converter") })
	}
	if is("io.debezium.converters.BinaryDataConverter", "io.debezium.converters.ByteBufferConverter",
		"io.debezium.converters.ByteArrayConverter", "org.apache.kafka.connect.converters.ByteArrayConverter") {
		c.binary = true
		c.readRegistry(s, setting)
		if setting += ".delegate.converter.type"; !s.has(setting) {
			return c
		}
		class = s.text(setting, "")
	}
	switch {
	case is("org.apache.kafka.connect.storage.SimpleHeaderConverter") && setting == "header.converter":
		c.format = formatHeader
	case is("org.apache.kafka.connect.storage.StringConverter"):
		c.format = formatString
		s.choice(setting+".converter.encoding", "utf-8", "utf8")
	case is("org.apache.kafka.connect.json.JsonConverter"):
		c.format, c.schemas = formatJSON, s.flag(setting+".schemas.enable", true)
	case is("io.confluent.connect.avro.AvroConverter"):
		c.format = formatAvro
		c.readRegistry(s, setting)
		if c.setting == "key.converter" {
			c.readKeyFraming(s, setting)
		}
	case c.binary && c.setting == "value.converter":
		s.judge(setting, NotHonoured, "Postern sends only the binary payloads, which need no delegate")
	default:
		s.refuse(setting, "it is %q, and Postern reproduces StringConverter, JsonConverter, BinaryDataConverter, "+
			"ByteArrayConverter and, for keys, Confluent's AvroConverter", s.raw[setting])
	}
	return c
}

func (c *converter) readRegistry(s *settings, setting string) {
	if s.replace(setting+".schema.registry.url", c.registry.URL != "") {
		return
	}
	c.registry.GivenAs = setting + ".schema.registry.url"
	c.registry.URL = s.text(c.registry.GivenAs, "")
	if login := s.text(s.either(setting+".basic.auth.user.info", setting+".schema.registry.basic.auth.user.info"), ""); login != "" {
		c.registry.Login.User, c.registry.Login.Password, _ = strings.Cut(login, ":")
	}
}

func (c *converter) readKeyFraming(s *settings, setting string) {
	c.noRegister = !s.flag(setting+".auto.register.schemas", true)
	s.choice(setting+".key.subject.name.strategy", "io.confluent.kafka.serializers.subject.topicnamestrategy")
	s.choice(setting+".key.schema.id.serializer", "io.confluent.kafka.serializers.schema.id.prefixschemaidserializer")
	s.choice(setting+".use.latest.version", "false")
	s.choice(setting+".use.schema.id", "-1")
	s.choice(setting+".context.name.strategy", "io.confluent.kafka.serializers.context.nullcontextnamestrategy")
}

var (
	errNeedsDelegate = errors.New("it takes only bytea, and has no delegate that Postern reproduces")
	errUnprintable   = errors.New("it writes bytea as the name of a Java object; use BinaryDataConverter")
	errNotString     = errors.New("only string keys can be framed as Avro")
)

// refusal says why the converter cannot write values of a kind, or is nil.
func (c *converter) refusal(of kind) error {
	switch {
	case c.binary && of == kindBytes:
		return nil
	case c.format == formatNone:
		return errNeedsDelegate
	case c.format == formatString && of == kindBytes:
		return errUnprintable
	case c.format == formatAvro && of != kindString:
		return errNotString
	}
	return nil
}

// convert returns a datum's bytes, which are the datum's own where they can be, and else in the writer's buffer.
// Avro is framed by the caller, who knows the topic.
func (c *converter) convert(w *writer, d datum) ([]byte, error) {
	of, start := d.shape.kind, len(w.out)
	if err := c.refusal(of); err != nil {
		return nil, err
	}
	switch raw := c.binary && of == kindBytes; {
	case c.format == formatJSON && !raw:
		if c.schemas {
			w.text(`{"schema":`)
			w.schema(d.shape)
			w.text(`},"payload":`)
		}
		if w.json(d); c.schemas {
			w.text("}")
		}
	case d.null():
		return nil, nil
	case of == kindBytes && !raw:
		w.out = base64.StdEncoding.AppendEncode(w.out, d.value.text)
	case of != kindStruct && of != kindArray:
		return d.value.text, nil
	case c.format == formatHeader:
		w.headerText(d)
	default:
		w.java(d)
	}
	return w.since(start), w.err
}
