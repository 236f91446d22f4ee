"""`shoal critique`: send one verdict, or go through the review queue."""

from typing import TYPE_CHECKING, Annotated

import typer

from shoal.cli.common import DEFAULT_URL, Json, Key, Stream, Url, connect, say
from shoal.errors import Invalid

if TYPE_CHECKING:
    from shoal.client import Client

_VERDICTS = {"r": "right", "right": "right", "w": "wrong", "wrong": "wrong"}
_SHOWN_FEATURES = 12


def critique(
    stream: Stream,
    seq: Annotated[
        int | None, typer.Argument(metavar="[SEQ]", help="The sample. Leave out to review.")
    ] = None,
    verdict: Annotated[str | None, typer.Argument(metavar="[right|wrong]")] = None,
    label: Annotated[str | None, typer.Option(help="What the sample really is.")] = None,
    labeller: Annotated[str | None, typer.Option(help="Who says so.")] = None,
    from_seq: Annotated[int | None, typer.Option(help="Label a span from this sample.")] = None,
    to_seq: Annotated[int | None, typer.Option(help="Label a span up to this sample.")] = None,
    since: Annotated[str | None, typer.Option(help="Label a span from this time.")] = None,
    until: Annotated[str | None, typer.Option(help="Label a span up to this time.")] = None,
    scope: Annotated[
        str | None,
        typer.Option(metavar="span|similar", help="With span, the label is for that span alone."),
    ] = None,
    withdraw: Annotated[
        bool, typer.Option("--withdraw", help="Take back your critique of the sample or span.")
    ] = False,
    limit: Annotated[int, typer.Option(min=1, help="How many samples to review.")] = 20,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Judge a sample's answer, label a span, or review the samples most worth a verdict."""
    subject = {"seq": seq, "from_seq": from_seq, "to_seq": to_seq, "since": since, "until": until}
    reviewing = all(each is None for each in subject.values())
    if reviewing and (label or scope or withdraw):
        raise Invalid(
            "--label, --scope and --withdraw are for one sample or a span",
            "Give its seq or its bounds, or leave them out to review.",
        )
    with connect(url, key) as client:
        if reviewing:
            _review(client, stream, labeller, limit)
        else:
            said = {"verdict": verdict, "label": label, "scope": scope, "withdraw": withdraw}
            _send(client, stream, **subject, **said, labeller=labeller)


def _review(client: "Client", stream: str, labeller: str | None, limit: int) -> None:
    features = client.state(stream)["features"]
    skipped: list[int] = []
    say("Type r if the answer is right, w if wrong, or a label. Enter skips, q quits.")
    for _ in range(limit):
        # Asked anew each time, as every verdict changes what is worth asking.
        sample = next(iter(client.review(stream, 1, labeller=labeller, skip=skipped[-500:])), None)
        if sample is None:
            say("Nothing is left to review.")
            return
        say()
        say(f"Sample {sample['seq']} ({sample['reason']}): {_cluster(sample)}")
        say(_readings(features, sample["values"]))
        try:
            answer = input("> ").strip()
        except EOFError:
            return
        if answer.lower() == "q":
            return
        if answer:
            verdict = _VERDICTS.get(answer.lower())
            label = None if verdict else answer
            _send(
                client, stream, seq=sample["seq"], verdict=verdict, label=label, labeller=labeller
            )
        else:
            skipped.append(sample["seq"])


def _send(client: "Client", stream: str, **fields: object) -> None:
    (result,) = client.critique(stream, [fields])["results"]
    first, last = result["seq"], result["to_seq"]
    subject = f"Sample {first}" if last is None else f"Samples {first} to {last}"
    say(f"{subject}: {result['effect']}, now in {_cluster(result)}")


def _cluster(answer: Json) -> str:
    name = f" ({answer['label']})" if answer["label"] else ""
    return f"cluster {answer['cluster']}{name}"


def _readings(features: list[str], values: list[float | None]) -> str:
    shown = [
        f"{name} {'-' if value is None else format(value, '.6g')}"
        for name, value in zip(features[:_SHOWN_FEATURES], values, strict=False)
    ]
    return "  " + ", ".join(shown) + (", ..." if len(features) > len(shown) else "")
