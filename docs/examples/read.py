"""Prints a topic's events as lines of JSON, until it is stopped.

    pip install 'confluent-kafka[avro,schemaregistry]'
    python read.py BROKERS REGISTRY-URL TOPIC GROUP
"""

import json
import sys

from confluent_kafka import Consumer, KafkaException
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext


def main(brokers: str, registry: str, topic: str, group: str) -> None:
    deserialize = AvroDeserializer(SchemaRegistryClient({"url": registry}))
    consumer = Consumer({
        "bootstrap.servers": brokers,
        "group.id": group,
        "auto.offset.reset": "earliest",
        "enable.auto.offset.store": False,  # so that only handled records are committed
    })
    consumer.subscribe([topic])
    try:
        while True:
            record = consumer.poll(1)
            if record is None:
                continue
            if record.error():
                raise KafkaException(record.error())
            headers = dict(record.headers())
            print(json.dumps({
                "id": headers["ce_id"].decode(),  # the same in every copy of an event
                "type": headers["ce_type"].decode(),
                "key": record.key().decode(),
                "event": deserialize(record.value(), SerializationContext(topic, MessageField.VALUE)),  # None in a tombstone
            }, default=str), flush=True)
            consumer.store_offsets(record)
    finally:
        consumer.close()


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
