"""Writes a topic as another team would: Confluent's serializer, and no Postern header."""
import json
import sys

from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

brokers, registry, topic = sys.argv[1:]
schema = {
    "type": "record",
    "name": "ReservaCancelada",
    "namespace": "campus.reservas.v1",
    "fields": [
        {"name": "motivo", "type": ["null", "string"]},
        {"name": "reservaId", "type": "string"},
        {"name": "eventId", "type": "string"},
    ],
}
serialize = AvroSerializer(SchemaRegistryClient({"url": registry}), json.dumps(schema))
producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True})
for event_id, key in [("py-1", "r-ñ"), ("py-2", "r-2"), ("py-1", "r-ñ")]:
    event = {"motivo": "lluvia", "reservaId": key, "eventId": event_id}
    value = serialize(event, SerializationContext(topic, MessageField.VALUE))
    producer.produce(topic, key=key, value=value)
producer.produce(topic, key="r-3", value=b"\x00\x00\x0f\x00\x00garbage")
producer.produce(topic, key="r-2", value=None)
sys.exit(producer.flush(60))
