"""Requests made from the OpenAPI document, valid and not. `FUZZ_EXAMPLES=200` makes more."""

import os

import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.specs.openapi import checks

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 3))
CHECKS = [
    schemathesis.checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]

schemathesis.openapi.media_type("application/zip", st.binary())


def test_no_request_fails_the_server_and_no_refusal_changes_a_stream(capped, fill, subtests):
    schema = schemathesis.openapi.from_dict(capped.get("/openapi.json").json())
    options = {"base_url": str(capped.base_url), "timeout": 30}
    options["headers"] = {"Authorization": capped.headers["authorization"]}

    def version():
        return capped.get("/v1/streams/fuzzed").headers.get("etag")

    for operation in (result.ok() for result in schema.get_all_operations()):
        real = {"stream": "fuzzed", "cluster": 0, "refit": fill("fuzzed")}

        @seed(0)
        @settings(
            max_examples=EXAMPLES,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(
            case=st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode),
            aimed=st.sampled_from([real, real, {"stream": "fuzzed"}, {}]),
        )
        def send(case, aimed):
            for name in aimed.keys() & (case.path_parameters or {}).keys():
                case.path_parameters[name] = aimed[name]
            before = version()
            response = case.call_and_validate(checks=CHECKS, **options)
            assert response.status_code < 400 or version() == before

        with subtests.test(operation.label):
            send()
