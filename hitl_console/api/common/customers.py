"""The headers in which a company's backend says who its customer is."""

from typing import Annotated

from ninja import Header

from hitl_console.base.errors import invalid_field
from hitl_console.base.values import clean_name

ON_BEHALF_OF = "HITL-On-Behalf-Of"

OnBehalfOf = Annotated[
    str | None, Header(alias=ON_BEHALF_OF, description="The customer, in UTF-8. It is compared exactly.")
]


def customer_in(header: str | None) -> str:
    """Empty if it names nobody. Nothing is guessed or tidied, as that could make two customers one."""
    name = text_in(header or "", ON_BEHALF_OF).strip(" \t")
    if clean_name(name, "on_behalf_of") != name:
        raise invalid_field(ON_BEHALF_OF, f"{ON_BEHALF_OF} starts or ends with a blank character.")
    return name


def text_in(header: str, name: str) -> str:
    """Django gives each byte of a header as one character."""
    try:
        return header.encode("latin-1").decode()
    except UnicodeError:
        raise invalid_field(name, f"{name} is not UTF-8. Send the bytes of its UTF-8 form.") from None
