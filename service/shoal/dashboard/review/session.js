// One labeller's work on one stream: the samples in hand, and those skipped or judged. It outlives
// the tab, and never waits for the service: verdicts go through the outbox.

import { get } from "../common/api.js";
import { count } from "../common/format.js";
import { labeller } from "../common/labeller.js";
import { save } from "../common/outbox.js";

const BATCH = 10;
const LOW = 5;
const MOST_SKIPPED = 500; // they are named in the address, which proxies limit to about 8 KB
const KEPT = 50;

const sessions = new Map();

export function sessionOf({ path }) {
  if (!sessions.has(path)) sessions.set(path, new Session(path));
  return sessions.get(path);
}

class Session {
  queue = [];
  skipped = [];
  /** Newest first. Each has its `sample`, what was `said`, and once sent, a `result` or `error`. */
  judged = [];
  /** The entry of `judged` that is being changed. */
  correcting = null;
  /** The stream's version when it last had no more to offer. */
  exhaustedAt = null;
  outdated = false;

  constructor(path) {
    this.path = path;
  }

  get sample() {
    return this.correcting?.sample ?? this.queue[0];
  }

  /** Resolves when the service has answered. */
  async judge(said) {
    const entry = this.correcting ?? { sample: this.queue.shift(), labeller: labeller() };
    if (!this.correcting) this.judged = [entry, ...this.judged].slice(0, KEPT);
    this.correcting = null;
    Object.assign(entry, { said, result: null, error: null });
    const { seq, values, cluster } = entry.sample;
    const critiques = [{ seq, values, cluster, labeller: entry.labeller, ...said }];
    const what = `The verdict on sample ${count(seq)}`;
    const { answer, error } = await save(what, "POST", `${this.path}/critiques`, { critiques });
    if (entry.said === said) Object.assign(entry, { result: answer?.results[0], error });
    this.outdated ||= said.verdict !== "right"; // it may have changed other answers
  }

  skip() {
    if (this.correcting) this.correcting = null;
    else this.skipped = [...this.skipped, this.queue.shift().seq].slice(-MOST_SKIPPED);
  }

  back() {
    this.correcting = this.judged[this.judged.indexOf(this.correcting) + 1] ?? this.correcting;
  }

  offerSkipped() {
    Object.assign(this, { skipped: [], exhaustedAt: null });
  }

  /** Replaces all but the sample in view, before the queue runs out. */
  async refill({ version, samples_seen, features }) {
    // The samples in hand are void if the stream was made anew, or has other features.
    if (samples_seen < this.seen || `${features}` !== `${this.features ?? features}`)
      Object.assign(this, new Session(this.path));
    Object.assign(this, { seen: samples_seen, features });
    if (!this.outdated && (this.queue.length > LOW || this.exhaustedAt === version)) return;
    this.outdated = false;
    const passed = () => [
      ...this.skipped,
      ...[...this.judged.map(({ sample }) => sample), ...this.queue.slice(0, 1)].map(
        ({ seq }) => seq,
      ),
    ];
    const query = { limit: BATCH, labeller: labeller(), skip: passed() };
    const { samples } = await get(`${this.path}/review`, query);
    const done = new Set(passed());
    this.queue = [...this.queue.slice(0, 1), ...samples.filter(({ seq }) => !done.has(seq))];
    this.exhaustedAt = samples.length < BATCH ? version : null;
  }
}
