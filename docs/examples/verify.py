"""Verifies Postern's record signatures, as docs/signatures.md describes them.

    pip install cryptography confluent-kafka
    python verify.py BROKERS TOPIC PUBLIC-KEY.jwk

prints a verdict for each record of the topic, and exits 1 if any is refused.
"""

import base64
import hashlib
import json
import re
import struct
import sys

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

NUMBER = rb"(0|[1-9][0-9]{0,14})"
HEADER = re.compile(rb"(v1\.([\w-]{1,64})\.%b\.%b)\.([\w-]{86})\.((?:[\w-]{43})*)\.%b" % (NUMBER, NUMBER, NUMBER))


class Refused(Exception):
    pass


def decode(text):
    raw = base64.urlsafe_b64decode(text + b"==")
    if base64.urlsafe_b64encode(raw).rstrip(b"=") != text:
        raise Refused("malformed-signature")
    return raw


def field(data):
    n, length = 0 if data is None else len(data) + 1, b""
    while n > 127:
        n, length = n >> 7, length + bytes([n & 127 | 128])
    return length + bytes([n]) + (data or b"")


def verify(keys, topic, partition, key, value, headers):
    """Returns the key id, the signing time in Unix milliseconds and the headers that may be believed.

    keys maps the ids of one producer's keys to their JWKs. headers is a list of (str, bytes or None).
    """
    names = [name for name, _ in headers]
    if "postern-signature" not in names:
        raise Refused("no-signature")
    at = names.index("postern-signature")
    covered, match = headers[:at], HEADER.fullmatch(headers[at][1] or b"")
    if not match:
        raise Refused("malformed-signature")
    head, key_id, millis, size, signature, path, index = match.groups()
    key_id, index, last = key_id.decode(), int(index), int(size) - 1
    if not index <= last < 1024:
        raise Refused("malformed-signature")
    if key_id not in keys:
        raise Refused("unknown-key")

    frame = hashlib.sha256(b"\x02" + field(topic.encode()) + b"".join(field(name.encode()) for name, _ in covered))
    leaf = b"\x00" + frame.digest() + struct.pack(">I", partition) + field(key)
    leaf += b"".join(field(content) for _, content in covered) + field(value)
    node = hashlib.sha256(leaf).digest()

    siblings = [decode(path[i : i + 43]) for i in range(0, len(path), 43)]
    while last > 0:
        if index ^ 1 <= last:
            if not siblings:
                raise Refused("malformed-signature")
            sibling = siblings.pop()
            node = hashlib.sha256(b"\x01" + (sibling + node if index & 1 else node + sibling)).digest()
        index, last = index >> 1, last >> 1
    if siblings:
        raise Refused("malformed-signature")

    public = Ed25519PublicKey.from_public_bytes(decode(keys[key_id]["x"].encode()))
    try:
        public.verify(decode(signature), b"postern-record-signature\x00" + head + node)
    except InvalidSignature:
        raise Refused("bad-signature") from None
    return key_id, int(millis), covered


def read(brokers, topic):
    """Yields what the topic holds now."""
    from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

    settings = {"bootstrap.servers": brokers, "group.id": "verify", "enable.auto.commit": False}
    consumer = Consumer(settings | {"enable.partition.eof": True, "fetch.wait.max.ms": 50})
    metadata = consumer.list_topics(topic, timeout=60).topics[topic]
    if metadata.error:
        raise KafkaException(metadata.error)
    unread = set(metadata.partitions)
    consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unread])
    while unread:
        record = consumer.poll()
        if not record.error():
            yield record
        elif record.error().code() == KafkaError._PARTITION_EOF:
            unread.discard(record.partition())
        else:
            raise KafkaException(record.error())
    consumer.close()


def main(brokers, topic, key_file):
    with open(key_file, "rb") as f:
        jwk = json.load(f)
    refused = False
    for r in read(brokers, topic):
        try:
            verify({jwk["kid"]: jwk}, topic, r.partition(), r.key(), r.value(), r.headers() or [])
            print(r.partition(), r.offset(), "verified")
        except Refused as reason:
            print(r.partition(), r.offset(), reason)
            refused = True
    return int(refused)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 4 else __doc__)
