"""A hundred JSON schemas: some as libraries write them, and the rest drawn from their features."""

import datetime
import enum
import ipaddress
import random
import uuid
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field


class Unit(enum.Enum):
    CELSIUS = "°C"
    FAHRENHEIT = "°F"


class Weather(BaseModel):
    """A forecast."""

    city: str = Field(description="Where", min_length=1, max_length=30)
    degrees: float = Field(ge=-90, lt=60.5)
    unit: Unit = Unit.CELSIUS
    rain: bool | None = None


class Event(BaseModel):
    id: uuid.UUID
    day: datetime.date
    start: datetime.datetime
    host: ipaddress.IPv4Address
    place: tuple[int, int]


class Tree(BaseModel):
    value: int
    children: list["Tree"] = Field(max_length=2)


class Number(BaseModel):
    kind: Literal["number"] = "number"
    value: int


class Negation(BaseModel):
    kind: Literal["negation"] = "negation"
    of: Annotated["Number | Negation", Field(discriminator="kind")]


class Report(BaseModel):
    forecasts: dict[str, Weather]
    code: str = Field(pattern=r"^[A-Z]{2}-\d{3}$")
    anything: Any


MODELS = [Weather, Event, Tree, Negation, Report]


def closed(**properties):
    required = list(properties)
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


STRING = {"type": "string"}
SAFE_INTEGER = {"type": "integer", "minimum": 1 - 2**53, "maximum": 2**53 - 1}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
LIKE_ZODS = [
    DRAFT_7 | closed(name=STRING, age=SAFE_INTEGER, nickname={"type": ["string", "null"]}),
    DRAFT_7 | closed(home=closed(street=STRING), work={"$ref": "#/properties/home"}),
    DRAFT_7
    | closed(pair={"type": "array", "items": [STRING, SAFE_INTEGER], "minItems": 2, "maxItems": 2}),
    DRAFT_7 | closed(note={"anyOf": [{"anyOf": [{"not": {}}, STRING]}, {"type": "null"}]}),
    DRAFT_7
    | {
        "definitions": {
            "link": closed(next={"anyOf": [{"$ref": "#/definitions/link"}, {"type": "null"}]})
        },
        "$ref": "#/definitions/link",
    },
    {"type": "object", "propertyNames": STRING, "additionalProperties": SAFE_INTEGER},
]

NAMES = [
    "id",
    "type",
    "$ref",
    "properties",
    "a b",
    'say "hi"',
    "größe",
    "名前",
    "",
    "a/b~c",
    "x\\y",
]
CONSTANTS = [None, True, 0, -7, 2.5, "", "a", "ab", "line\nbreak", "🌙", [1, "x"], {"k": [None]}]
PATTERNS = [r"^[a-f]{2,6}$", r"^\d{3}-\d{2}$", r"^(cat|dog)s?$", r"^#[0-9A-F]{6}", r'^["\\é]+$']
FORMATS = ["date", "date-time", "time", "email", "ipv4", "ipv6", "uuid"]


class Dice(random.Random):
    """Each feature is a method, which takes the depth that is left."""

    def __init__(self, seed):
        super().__init__(seed)
        self.definitions = {}

    def document(self):
        schema = self.choice([self.record, self.record, self.array, self.tagged, self.merged])(2)
        return schema | {"$defs": self.definitions}

    def schema(self, depth):
        leaves = [self.string, self.string, self.integer, self.number, self.constant, self.typed]
        nests = [
            self.record,
            self.mapping,
            self.array,
            self.tuple,
            self.union,
            self.tagged,
            self.merged,
            self.reference,
        ]
        return self.choice(leaves + nests if depth > 0 else leaves)(depth - 1)

    def some(self, **keywords):
        return {name: value for name, value in keywords.items() if self.random() < 0.6}

    def string(self, _):
        least = self.randrange(4)
        lengths = self.some(minLength=least, maxLength=least + self.randrange(8))
        return STRING | self.choice(
            [lengths, {"pattern": self.choice(PATTERNS)}, {"format": self.choice(FORMATS)}]
        )

    def bounds(self, least):
        lower, upper = self.choice(
            [("minimum", "maximum"), ("exclusiveMinimum", "exclusiveMaximum")]
        )
        return self.some(**{lower: least, upper: least + self.choice([8, 100, 12345])})

    def integer(self, _):
        bounds = self.bounds(self.randint(-150, 150))
        return {"type": "integer"} | bounds | self.some(multipleOf=self.choice([2, 3, 7]))

    def number(self, _):
        return {"type": "number"} | self.bounds(self.randint(-999, 999) / 8)

    def constant(self, _):
        return self.choice([{"const": self.choice(CONSTANTS)}, {"enum": self.sample(CONSTANTS, 4)}])

    def typed(self, _):
        return {"type": self.sample(["null", "boolean", "integer", "string", "array"], 2)}

    def record(self, depth):
        names = self.sample(NAMES, self.randint(1, 4))
        return {
            "type": "object",
            "properties": {name: self.schema(depth) for name in names},
        } | self.some(
            required=self.sample(names, self.randint(1, len(names))),
            additionalProperties=self.choice([False, self.schema(0)]),
        )

    def mapping(self, depth):
        patterns = {"^x[0-9]$": self.schema(depth), "^y": self.schema(0)}
        counts = self.some(minProperties=1, maxProperties=3)
        return {
            "type": "object",
            "patternProperties": patterns,
            "additionalProperties": False,
        } | counts

    def array(self, depth):
        return {"type": "array", "items": self.schema(depth)} | self.some(minItems=2, maxItems=3)

    def tuple(self, depth):
        places = [self.schema(depth), self.schema(0)]
        return {"type": "array", "prefixItems": places} | self.some(items=False, minItems=2)

    def union(self, depth):
        return {"anyOf": [self.schema(depth), self.schema(0)]}

    def tagged(self, depth):
        return {
            "oneOf": [
                self.define(closed(tag={"const": tag}, of=self.schema(depth))) for tag in "ab"
            ]
        }

    def merged(self, depth):
        return {
            "allOf": [
                {"type": "object", "properties": {name: self.schema(depth)}, "required": [name]}
                for name in "pq"
            ]
        }

    def reference(self, depth):
        return self.define(self.schema(depth)) | self.some(description="Defined elsewhere")

    def define(self, schema):
        name = f"part{len(self.definitions)}"
        self.definitions[name] = schema
        return {"$ref": f"#/$defs/{name}"}


WRITTEN = [model.model_json_schema() for model in MODELS] + LIKE_ZODS
SCHEMAS = WRITTEN + [Dice(seed).document() for seed in range(100 - len(WRITTEN))]
