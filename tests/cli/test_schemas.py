"""Schemas as Pydantic writes them give a real model's replies that Pydantic accepts."""

import datetime
import ipaddress
import json
import re
from fractions import Fraction
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, create_model


class Point(BaseModel):
    model_config = ConfigDict(frozen=True)
    x: Literal[0, 1]
    y: Literal[0, 1]


class Place(BaseModel):
    town: Literal["Brest", "Dover"]


Word = Annotated[str, Field(max_length=8)]
Digit = Annotated[int, Field(ge=0, le=9)]
FIELDS = {
    "set of words": Annotated[set[Word], Field(min_length=4, max_length=5)],
    "set of a whole enum": Annotated[set[Literal["red", "rose", "blue"]], Field(min_length=3)],
    "set of all digits": Annotated[frozenset[Digit], Field(min_length=10)],
    "set of objects": Annotated[set[Point], Field(min_length=4)],
    "cents": Annotated[float, Field(multiple_of=0.01, gt=0, lt=1000)],
    "quarters": Annotated[float, Field(multiple_of=0.25, ge=1.1, le=9)],
    "dozens": Annotated[int, Field(multiple_of=12, gt=0)],
    "pages": Annotated[int, Field(multiple_of=4096, gt=0)],
    "keys by pattern": Annotated[
        dict[Annotated[str, Field(pattern="^k[0-9]$")], bool], Field(min_length=3, max_length=4)
    ],
    "letters": Annotated[str, Field(pattern=r"(?i)^a\p{L}{2,5}$")],
    "tuple": tuple[Digit, bool, datetime.date],
    "network": ipaddress.IPv4Network,
    "interface": ipaddress.IPv6Interface,
    "fraction": Fraction,
    "pattern": Annotated[re.Pattern, Field(json_schema_extra={"maxLength": 12})],
    "union without a tag": Annotated[
        Annotated[Point, Tag("point")] | Annotated[Place, Tag("place")],
        Discriminator(lambda value: "place" if "town" in value else "point"),
    ],
}


@pytest.mark.parametrize("name", FIELDS)
def test_a_reply_fits_its_model(smol_server, name):
    model = create_model("Answer", value=(FIELDS[name], ...))
    for temperature in (0, 1):
        choice = (
            smol_server.openai()
            .chat.completions.create(
                model="any",
                messages=[{"role": "user", "content": 'Repeat this: {"value": ["red", "red", "red", "red"]}'}],
                response_format={
                    "type": "json_schema",
                    "json_schema": {"name": "a", "schema": model.model_json_schema()},
                },
                temperature=temperature,
                seed=1,
                max_tokens=200,
            )
            .choices[0]
        )
        assert choice.finish_reason == "stop", choice.message.content
        value = model.model_validate_json(choice.message.content).value
        # Pydantic would drop a repeated item without a word.
        if isinstance(value, set | frozenset):
            assert len(value) == len(json.loads(choice.message.content)["value"])
