"""`shoal critique`: send one verdict, or go through the review queue."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from shoal.cli.common import DEFAULT_URL, Key, Stream, Url, connect, printable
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
    limit: Annotated[int, typer.Option(min=1, help="How many samples to review.")] = 20,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Judge a sample's answer, or review the samples most worth a verdict."""
    if seq is None and label:
        raise Invalid("--label is for one sample", "Give its seq, or leave --label out to review.")
    with connect(url, key) as client:
        if seq is None:
            _review(client, stream, labeller, limit)
        else:
            _send(client, stream, seq=seq, verdict=verdict, label=label, labeller=labeller)


def _review(client: "Client", stream: str, labeller: str | None, limit: int) -> None:
    features = client.state(stream)["features"]
    asked: set[int] = set()
    typer.echo("Type r if the answer is right, w if wrong, or a label. Enter skips, q quits.")
    while len(asked) < limit:
        # Asked anew each time, as every verdict changes what is worth asking.
        queue = client.review(stream, min(len(asked) + 1, 200))
        sample = next((each for each in queue if each["seq"] not in asked), None)
        if sample is None:
            typer.echo("Nothing is left to review.")
            return
        asked.add(sample["seq"])
        typer.echo(f"\nSample {sample['seq']} ({sample['reason']}): {_cluster(sample)}")
        typer.echo(_readings(features, sample["values"]))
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


def _send(client: "Client", stream: str, **fields: object) -> None:
    (result,) = client.critique(stream, [fields])["results"]
    typer.echo(f"Sample {result['seq']}: {result['effect']}, now in {_cluster(result)}")


def _cluster(answer: dict[str, Any]) -> str:
    name = f" ({printable(answer['label'])})" if answer["label"] else ""
    return f"cluster {answer['cluster']}{name}"


def _readings(features: list[str], values: list[float | None]) -> str:
    shown = [
        f"{printable(name)} {'-' if value is None else format(value, '.6g')}"
        for name, value in zip(features[:_SHOWN_FEATURES], values, strict=False)
    ]
    return "  " + ", ".join(shown) + (", ..." if len(features) > len(shown) else "")
