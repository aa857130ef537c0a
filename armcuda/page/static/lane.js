// Runs one request at a time, and drops one that has gone stale.

import { changed } from "./state.js";

// A stale request this young may finish. Otherwise nothing would show while a slider moves.
const GRACE_MS = 130;

export class Lane {
  static busy = 0; // how many lanes are
  #job = null;

  /** `nextJob` gives {run(signal), isWanted()}, or nothing. `run` handles its own errors. */
  constructor(nextJob) {
    this.nextJob = nextJob;
  }

  /** Call after each change. */
  advance() {
    if (!this.#job) this.#start(this.nextJob());
    else if (this.#job.isOld && !this.#job.isWanted()) this.stop();
  }

  stop() {
    this.#job?.controller.abort();
  }

  async #start(next) {
    if (!next) return;
    const job = (this.#job = { ...next, controller: new AbortController(), isOld: false });
    const timer = setTimeout(() => {
      job.isOld = true;
      this.advance();
    }, GRACE_MS);
    Lane.busy++;
    try {
      await job.run(job.controller.signal);
    } finally {
      clearTimeout(timer);
      Lane.busy--;
      this.#job = null;
      changed();
    }
  }
}
