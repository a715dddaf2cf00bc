"""Prints a topic's first events as JSON lines, read with Confluent's stock deserializer and no Postern code.

Usage: read.py BROKERS REGISTRY TOPIC COUNT
"""

import json
import sys

from confluent_kafka import Consumer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

brokers, registry, topic, count = sys.argv[1:]
deserialize = AvroDeserializer(SchemaRegistryClient({"url": registry}))
consumer = Consumer({"bootstrap.servers": brokers, "group.id": "python", "auto.offset.reset": "earliest"})
consumer.subscribe([topic])
for _ in range(int(count)):
    message = consumer.poll(100)
    if message is None or message.error():
        sys.exit(f"no message: {message and message.error()}")
    event = deserialize(message.value(), SerializationContext(topic, MessageField.VALUE))
    print(message.key().decode(), json.dumps(event, default=lambda time: time.isoformat(), ensure_ascii=False))
consumer.close()
