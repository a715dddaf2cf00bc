"""Usage: oracle.py PROGRAM < {name: schema}

Makes seeded values of each schema, as plain JSON and as fastavro's bytes, and checks that fastavro
reads the same value from everything that PROGRAM makes of them.
"""

import base64, datetime as dt, decimal, io, json, random, struct, subprocess, sys, uuid

import fastavro

VALUES = 30
rand = random.Random(1)
decimal.getcontext().prec = 100


def b64(raw):
    return base64.b64encode(raw).decode()


def text():
    return rand.choice(["", "abcd", "NOT_PAID", "$int", 'ñ"\\\n\x00😀', "x" * rand.randrange(200)])


def whole(bits):
    top = 1 << (bits - 1)
    return rand.choice([0, -1, -top, top - 1, rand.randrange(-top, top)])


def logical(s):
    """Returns a value for fastavro and the same value for JSON."""
    kind = s["logicalType"]
    if kind == "decimal":
        digits = 10 ** rand.randint(1, s["precision"])
        value = decimal.Decimal(rand.randrange(1 - digits, digits)).scaleb(-s["scale"])
        return value, str(value)
    if kind == "uuid":
        value = uuid.UUID(int=rand.getrandbits(128))
        return value, str(value)
    if kind == "duration":
        parts = [rand.getrandbits(20) for _ in range(3)]  # fastavro reads it as a timedelta
        return struct.pack("<3I", *parts), dict(zip(["months", "days", "milliseconds"], parts))
    unit = 1000 if kind.endswith("millis") else 1
    value = dt.datetime(1900, 1, 1) + dt.timedelta(days=rand.randrange(100_000), microseconds=rand.randrange(86400 * 10**6 // unit) * unit)
    if kind == "date":
        value = value.date()
    elif kind.startswith("time-"):
        value = value.time()
    elif kind.startswith("timestamp"):
        value = value.replace(tzinfo=dt.timezone(dt.timedelta(minutes=rand.randrange(-720, 720))))
    return value, value.isoformat()


def label(s):
    return s if isinstance(s, str) else s.get("name", s["type"])


def make(s, named, depth):
    if isinstance(s, list):
        branch = "null" if depth > 5 and "null" in s else rand.choice(s)
        value, plain = make(branch, named, depth)
        wide = len([b for b in s if b != "null"]) > 1
        return (label(branch), value), {"$" + label(branch): plain} if wide else plain
    if isinstance(s, str):
        s = named.get(s, {"type": s})
    if "logicalType" in s:
        return logical(s)
    kind = s["type"]
    if kind in ("record", "map"):
        size = rand.randrange(3) if depth < 5 else 0
        types = {f["name"]: f["type"] for f in s["fields"]} if kind == "record" else {text(): s["values"] for _ in range(size)}
        pairs = [(key, make(t, named, depth + 1)) for key, t in types.items()]
        rand.shuffle(pairs)
        return {key: p[0] for key, p in pairs}, {key: p[1] for key, p in pairs}
    if kind == "array":
        size = rand.choice([0, 1, 2, 70 if depth == 1 else 1]) if depth < 5 else 0
        pairs = [make(s["items"], named, depth + (4 if size > 2 else 1)) for _ in range(size)]
        return [p[0] for p in pairs], [p[1] for p in pairs]
    if kind in ("bytes", "fixed"):
        value = rand.randbytes(s.get("size", rand.randrange(7)))
        return value, b64(value)
    value = {
        "null": lambda: None,
        "boolean": lambda: rand.random() < 0.5,
        "int": lambda: whole(32),
        "long": lambda: whole(64),
        "float": lambda: rand.randrange(-9999, 9999) / 8,
        "double": lambda: rand.choice([5.0, rand.uniform(-1, 1) * 10.0 ** rand.randrange(-300, 300)]),
        "string": text,
        "enum": lambda: rand.choice(s["symbols"]),
    }[kind]()
    return value, value


def read(schema, raw):
    return fastavro.schemaless_reader(io.BytesIO(raw), schema, return_named_type=True)


cases, lines = [], []
for name, source in json.load(sys.stdin).items():
    named = {}
    schema = fastavro.parse_schema(json.loads(source), named)
    for _ in range(VALUES):
        value, plain = make(schema, named, 0)
        out = io.BytesIO()
        fastavro.schemaless_writer(out, schema, value)
        cases.append((name, schema, out.getvalue()))
        lines.append(json.dumps({"Name": name, "JSON": json.dumps(plain), "Avro": b64(out.getvalue())}))

answers = subprocess.run(sys.argv[1], input="\n".join(lines), stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
for (name, schema, raw), answer in zip(cases, answers, strict=True):
    for way, result in json.loads(answer).items():
        result = base64.b64decode(result)
        got, want = read(schema, result), read(schema, raw)
        if got != want or len(result) != len(raw):
            sys.exit(f"{name}, by way of {way}:\n got {got}\nwant {want}")
print(len(cases) // VALUES)
