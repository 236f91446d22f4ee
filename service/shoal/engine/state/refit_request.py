"""What a user may ask of a refit: one method's options, beside those that every refit has."""

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, create_model

from shoal.engine.span import WindowChoice
from shoal_algorithms.batch.method import Method
from shoal_algorithms.batch.methods import METHODS

DEFAULT_METHOD = "auto"


class RefitOptions(BaseModel):
    window: WindowChoice = Field(WindowChoice(), description="By default, all that is stored.")
    adopt: bool = Field(False, description="Make the result the live model as soon as it is done.")
    time_limit: float | None = Field(
        None,
        gt=0,
        le=1e6,
        title="Time limit",
        description="Seconds that it may run, if fewer than the server allows.",
    )


def _with_known_method(body: Any) -> Any:
    if not isinstance(body, dict):
        return body
    method = str(body.get("method", DEFAULT_METHOD)).lower()
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}")
    return body | {"method": method}


if TYPE_CHECKING:

    class RefitRequest(RefitOptions, Method): ...

else:
    _REQUESTS = (
        create_model(f"{each.__name__}Refit", __base__=(RefitOptions, each), __doc__=each.__doc__)
        for each in METHODS.values()
    )
    RefitRequest = Annotated[
        reduce(or_, _REQUESTS), Field(discriminator="method"), BeforeValidator(_with_known_method)
    ]

parse_request = TypeAdapter(RefitRequest).validate_python
