"""Uses a registry as Confluent's Python client does, and fails on any surprise."""

import sys

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.schema_registry_client import ServerConfig, ConfigCompatibilityLevel
from confluent_kafka.serialization import MessageField, SerializationContext


def client() -> SchemaRegistryClient:
    """A new client each time, so that no answer comes from its cache."""
    return SchemaRegistryClient({"url": sys.argv[1]})


client().register_schema("money", Schema('{"type":"record","name":"Money","fields":[{"name":"cents","type":"long"}]}', "AVRO"))
order = Schema(
    '{"type":"record","name":"Order","fields":[{"name":"total","type":"Money"}]}', "AVRO", [SchemaReference("Money", "money", 1)]
)
value = {"total": {"cents": 2**50}}
for conf in [{}, {"auto.register.schemas": False}, {"auto.register.schemas": False, "use.latest.version": True},
             {"schema.id.serializer": header_schema_id_serializer}]:
    context = SerializationContext("orders", MessageField.VALUE, [])
    data = AvroSerializer(client(), order, conf=conf)(value, context)
    assert AvroDeserializer(client())(data, context) == value, conf

assert client().get_subjects() == ["money", "orders-value"]
assert client().get_versions("orders-value") == [1]
assert client().get_referenced_by("money", 1) == [client().lookup_schema("orders-value", order).schema_id]
client().set_config("orders-value", ServerConfig(compatibility=ConfigCompatibilityLevel.FULL))
assert client().get_compatibility("orders-value") == "FULL"
other = Schema('{"type":"record","name":"Order","fields":[]}', "AVRO")
assert not client().test_compatibility("orders-value", other)
try:
    client().register_schema("orders-value", other)
    raise AssertionError("an incompatible schema was registered")
except SchemaRegistryError as error:
    assert error.http_status_code == 409, error
assert client().delete_subject("orders-value") == [1]
assert client().get_subjects(deleted=True) == ["money", "orders-value"]
print("ok")
