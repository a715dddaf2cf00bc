// Prints a topic's events as lines of JSON, until it is stopped. It needs Java 17,
// org.apache.kafka:kafka-clients and org.apache.avro:avro, which brings Jackson.
//
//     java -cp 'lib/*' Read.java BROKERS REGISTRY-URL TOPIC GROUP

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.util.RawValue;
import java.io.IOException;
import java.io.PrintStream;
import java.net.URI;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.data.TimeConversions;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;

public class Read {
    static final ObjectMapper JSON = new ObjectMapper();
    static final GenericData AVRO = new GenericData();
    static final Map<Integer, GenericDatumReader<GenericRecord>> READERS = new HashMap<>();

    public static void main(String[] args) throws IOException {
        if (args.length != 4) {
            System.err.println("usage: Read BROKERS REGISTRY-URL TOPIC GROUP");
            System.exit(2);
        }
        AVRO.addLogicalTypeConversion(new TimeConversions.TimestampMicrosConversion()); // add one for each logical type in use
        var out = new PrintStream(System.out, true, UTF_8);
        Map<String, Object> config = Map.of(
                "bootstrap.servers", args[0], "group.id", args[3], "auto.offset.reset", "earliest", "enable.auto.commit", false);
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new ByteArrayDeserializer())) {
            consumer.subscribe(List.of(args[2]));
            while (true) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    var line = JSON.createObjectNode()
                            .put("id", new String(record.headers().lastHeader("ce_id").value(), UTF_8)) // the same in every copy
                            .put("type", new String(record.headers().lastHeader("ce_type").value(), UTF_8))
                            .put("key", record.key());
                    var event = record.value() == null ? null : decode(args[1], record.value()); // a tombstone has no value
                    out.println(line.putRawValue("event", new RawValue(AVRO.toString(event))));
                }
                consumer.commitSync();
            }
        }
    }

    /** Reads a zero byte, a schema id of four bytes, and Avro. */
    static GenericRecord decode(String registry, byte[] value) throws IOException {
        if (value.length < 5 || value[0] != 0) {
            throw new IOException("the value is not in the schema registry's wire format");
        }
        int id = ByteBuffer.wrap(value).getInt(1);
        if (!READERS.containsKey(id)) {
            try (var answer = URI.create(registry + "/schemas/ids/" + id).toURL().openStream()) {
                var schema = new Schema.Parser().parse(JSON.readTree(answer).get("schema").asText());
                READERS.put(id, new GenericDatumReader<>(schema, schema, AVRO));
            }
        }
        return READERS.get(id).read(null, DecoderFactory.get().binaryDecoder(value, 5, value.length - 5, null));
    }
}
