package debezium

import (
	"path"
	"strings"
)

// unread judges the settings that do not shape a mapping. The first pattern that matches decides.
var unread = []struct {
	verdict  Verdict
	why      string
	patterns string
}{
	{Refused, "it changes values in a way that Postern does not reproduce", `
		column.mask.* column.truncate.* column.propagate.source.type datatype.propagate.source.type
		converters post.processors`},
	{Refused, "it changes the records or their partitions inside the Java producer", `
		producer.override.partitioner.class producer.override.partitioner.ignore.keys
		producer.override.interceptor.classes producer.override.*.serializer`},
	{Refused, "it narrows what is read, and Postern would send more; remove it, and give --start now if it shaped only the snapshot", `
		snapshot.select.statement.overrides snapshot.include.collection.list slot.stream.params`},
	{Refused, "Postern reads text only as UTF-8", `*.converter.encoding *.serializer.encoding`},

	{NotHonoured, "give the brokers and their security with --brokers and the --kafka-* flags", `
		producer.override.bootstrap.servers producer.override.security.* producer.override.sasl.* producer.override.ssl.*`},
	{NotHonoured, "give the registry's security with the --registry-* flags", `*.schema.registry.ssl.* *.bearer.auth.*`},
	{NotHonoured, "Postern keeps an idle slot moving by itself, and writes no heartbeat topic or table", `
		heartbeat.interval.ms heartbeat.action.query`},
	{NotHonoured, "Postern takes no signals and sends no notifications", `signal.* notification.* openlineage.*`},
	{NotHonoured, "Postern parks a row that it cannot send, and neither stops nor drops it", `
		errors.tolerance event.processing.failure.handling.mode event.converting.failure.handling.mode`},
	{NotHonoured, "Postern gives a new topic up to three replicas and a week's retention; create topics beforehand for anything else", `
		topic.creation.*`},
	{NotHonoured, "Postern connects with its own session settings, and takes TLS from database.sslmode and its files", `
		database.initial.statements database.ssl* driver.ssl*`},
	{NotHonoured, "Postern never alters your tables", `replica.identity.autoset.values`},

	{Ignored, "", `
		tasks.max tasks.max.enforce config.* *.plugin.version errors.* producer.override.* admin.override.* consumer.override.*
		offset.* offsets.* transaction.* retriable.* executor.* max.batch.size max.queue.* poll.* query.fetch.size
		status.update.* xmin.fetch.* lsn.flush.* flush.lsn.source slot.max.retries slot.retry.delay.ms slot.failover
		snapshot.* incremental.snapshot.* streaming.delay.ms read.only guardrail.* custom.* connection.validation.*
		database.* driver.* schema.history.* schema.refresh.mode include.schema.changes include.unknown.datatypes
		tombstones.on.delete skip.messages.without.change truncate.handling.mode message.key.columns table.ignore.builtin
		unavailable.value.placeholder toasted.value.placeholder hstore.handling.mode interval.handling.mode money.fraction.digits
		sourceinfo.struct.maker topic.heartbeat.* heartbeat.topics.prefix topic.transaction topic.cache.size
		publish.via.partition.root message.prefix.*
		*.schemas.cache.size *.decimal.format *.replace.null.with.default *.schema.registry.url *.basic.auth.*
		*.schemas.enable *.enhanced.avro.schema.support *.max.schemas.per.subject *.normalize.schemas
		transforms.*.tracing.operation.name transforms.*.tracing.with.context.field.only`},
}

func judgeUnread(name string) (Verdict, string) {
	for _, rule := range unread {
		for pattern := range strings.FieldsSeq(rule.patterns) {
			if matched, _ := path.Match(pattern, name); matched {
				return rule.verdict, rule.why
			}
		}
	}
	return NotHonoured, "Postern does not know it, or it belongs to something that is not switched on; check its spelling"
}

// judgeSwitches takes the settings that matter only at some values.
func judgeSwitches(s *settings) {
	for _, each := range []struct{ name, value, why string }{
		{"provide.transaction.metadata", "true", "Postern writes no transaction topic"},
		{"slot.drop.on.stop", "true", "Postern keeps the slot, since dropping it loses events"},
		{"extended.headers.enabled", "true", "Postern writes no __debezium.context headers"},
		{"exactly.once.support", "required", "Postern delivers at least once: after a crash, readers must drop repeats by the id header"},
	} {
		if strings.EqualFold(s.text(each.name, ""), each.value) {
			s.judge(each.name, NotHonoured, each.why)
		}
	}
	if s.text("plugin.name", "") != "pgoutput" {
		s.judge("plugin.name", NotHonoured, "Postern reads only pgoutput; if Debezium has a slot of another plugin, give a new --slot")
	}
	for _, operation := range s.list("skipped.operations") {
		if strings.EqualFold(operation, "c") {
			s.refuse("skipped.operations", "it skips inserts, which are the events")
		}
	}
	// Under avro, a column that the router can name either keeps its name or is reported as missing.
	s.choice("field.name.adjustment.mode", "none", "avro")
	s.choice("include.schema.comments", "false")
}
