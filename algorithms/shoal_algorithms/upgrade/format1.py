"""Opening a model that was saved in format 1, in which the critic had clusters of its own."""

from typing import Any

import numpy as np

from shoal_algorithms import snapshot
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.critic.examples import BY_SEQ, BY_VALUES, RIGHT, VERDICTS, WRONG, fingerprint
from shoal_algorithms.critic.votes import VOTE, digest
from shoal_algorithms.errors import Refused
from shoal_algorithms.online import table as tables
from shoal_algorithms.online.answering import assign
from shoal_algorithms.online.table import Arrays
from shoal_algorithms.upgrade import learners
from shoal_algorithms.upgrade.learners import records

_HEAD = records("size:i8 clusters:i8 seen:i8 next_id:i8 clock:f8 time:f8")
_ROWS = records(
    "cluster:i8 count:i8 weight:f8 stamp:f8 last_seq:i8 last_time:f8 mean_distance:f8 "
    "distance_variance:f8 provisional:? kept:? pinned:? gappy:? adopted:? tile:? approvals:u2"
)
_NODES = records("seq:i8 base:i8 target:i8 unused:V86 kind:i2")
_CASES = records("key:i8 content:i8 judged:i8 told_at:i8 covered:f4 approved:? padding:V3")
_LEDGER = records(
    "cluster:i8 parent:i8 right:i8 wrong:i8 gained:i8 lost:i8 answered:i8 last_seq:i8 "
    "last_time:f8 named:? christened:? padding:V6"
)
_EMPTY, _RIGHT, _WRONG, _LABELLED = 0, 2, 3, 4  # kinds of node


def checksum(body: memoryview) -> bytes:
    return bytes(np.add.reduce(np.frombuffer(body, "<u8")).tobytes())


def restore(critic: Critic, data: bytes, description: dict[str, Any]) -> None:
    """Fill a blank critic, its learner and its registry."""
    learner, d = critic.learner, critic.learner.n_features
    own, extra_columns = learners.blanks1(learner.settings.algorithm, d)
    old = tables.blank_arrays(d, extra_columns, learner.settings.metric == "mahalanobis")
    old |= {"head": _HEAD, "rows": _ROWS}
    del old["added"]
    history = {"merges": np.zeros((0, 2), np.int64), "merged": np.zeros(0, np.int64)}
    judged = _critic_arrays(d) if description["critic"] else {}
    groups = [old, own, history, judged]
    blanks = [array for group in groups for array in group.values()]
    lengths = zip(description["lengths"], blanks, strict=True)
    snapshot.read_arrays(data, [[n, *blank.shape[1:]] for n, blank in lengths], groups)

    learners.restore1(critic, old, own)
    registry = critic.registry

    merges = np.roll(history["merges"], -history["merged"][0], axis=0)
    merges = merges[merges[:, 0] >= 0]
    endings = {"endings": np.column_stack([merges, np.zeros(len(merges), np.int64)])}
    registry.load(endings, {"names": {}, "last_names": {}, "redrawn": {}})
    names = {int(cluster): str(label) for cluster, label in description["labels"].items()}
    if judged:
        _restore_critiques(critic, judged, names)
    if not registry.ids().issuperset(names):
        raise Refused("it has a name for a cluster that it lacks")
    # A name that came with a critique goes on depending on it, where the critiques still give it.
    critic.name_clusters()
    ledger = judged.get("ledger", _LEDGER)
    for cluster, label in names.items():
        derived = cluster in ledger["cluster"][ledger["christened"]]
        if not derived or registry.names.get(cluster) != label:
            critic.names.given[cluster] = critic.names.typed[cluster] = label
    registry.tidy()
    critic.refresh()
    registry.events.clear()


def _critic_arrays(d: int) -> Arrays:
    wide = np.zeros((0, d))
    memory = {"mind": np.zeros((0, 9)), "nodes": _NODES, "values": wide, "cases": _CASES}
    metric = {"scaling": wide, "mistakes": np.zeros(0), "damping": wide}
    return memory | metric | {"ledger": _LEDGER, "moments": np.zeros((0, 2, d))}


def _restore_critiques(critic: Critic, saved: Arrays, names: dict[int, str]) -> None:
    """Each case becomes an example, and a prototype if it had put its sample elsewhere."""
    learner, ledger, cases = critic.learner, saved["ledger"], saved["cases"]
    pool = len(saved["nodes"]) - len(cases)
    used = saved["nodes"]["kind"][pool:] != _EMPTY
    nodes, values, cases = saved["nodes"][pool:][used], saved["values"][pool:][used], cases[used]
    next_id = learner.table.head["next_id"][0]
    sound = np.isfinite(values).all() and np.isfinite(saved["moments"]).all()
    if (
        not sound
        or max(ledger["cluster"].max(initial=0), nodes["target"].max(initial=0)) >= next_id
    ):
        raise Refused("its critic is inconsistent")
    bases, learned, votes = assign(learner, values).cluster, critic.registry.ids(), []
    for at in np.argsort(cases["told_at"], kind="stable").tolist():
        key, content, judged, told_at, _, approved, _ = cases[at].item()
        seq, _, target, _, kind = nodes[at].item()
        label = names.get(target) if kind == _LABELLED else None
        said = {fingerprint(word, label): verdict for word, verdict in VERDICTS.items()}
        verdict = {_RIGHT: RIGHT, _WRONG: WRONG}.get(kind, said.get(content, VERDICTS[None]))
        base, row = int(bases[at]), 0
        home = target if target in ledger["cluster"] else base
        if home not in learned or (verdict == WRONG and home != base):
            row = critic.corrections.add(values[at], base, home)
        elif label is not None:
            home = base
        record = {
            "key": key,
            "seq": seq,
            "source": BY_SEQ if seq < told_at else BY_VALUES,
            "cluster": home,
            "judged": judged,
            "verdict": verdict,
        }
        critic.examples.add(values[[at]], label, correction=row, **record)
        votes.append((key, judged, digest(label), verdict or (0 if approved else WRONG)))
    for entry, (mean, variance) in zip(ledger, saved["moments"], strict=True):
        cluster = int(entry["cluster"])
        if cluster not in critic.registry.ids():
            critic.corrections.add(mean, int(assign(learner, mean[None]).cluster[0]), cluster)
        _restore_counts(learner.table, entry, np.abs(variance), cluster not in learned)
        # Critiques that had left the model still counted in its approval.
        own = [verdict != WRONG for _, judged, _, verdict in votes if judged == cluster]
        lacking = {RIGHT: entry["right"] - sum(own), WRONG: entry["wrong"] - own.count(False)}
        for verdict, count in lacking.items():
            votes[:0] = [(0, cluster, 0, verdict)] * min(count, 2**12)
    critic.votes.arrays["votes"] = np.array(votes, VOTE)


def _restore_counts(table: tables.Table, entry: Any, variance: Any, drawn: bool) -> None:
    """Move into the rows the samples that the critic had given to a cluster, or taken from it."""
    index = tables.all_rows(table)
    index = index[table.rows["cluster"][index] == entry["cluster"]]
    rows, change = table.rows, int(entry["gained"] - entry["lost"])
    for row in index.tolist():
        moved = max(change, -int(rows["count"][row]))
        before, change = rows["count"][row], change - moved
        rows["count"][row] += moved
        rows["weight"][row] = rows["count"][row] * (rows["weight"][row] / before if before else 1)
    if drawn:
        table.variance[index] = variance
        rows["last_seq"][index], rows["last_time"][index] = entry["last_seq"], entry["last_time"]
