// A part of the page that polls one API route, and draws the response.

import { Refusal, ask, keyOf, recorded } from "./source.js";

/** @template {keyof Answers} Route */
export class Panel {
  /** @type {Answers[Route] | undefined} */
  answer;
  /** @type {Refusal | undefined} */
  refusal;
  /** When the hub reached the state in the answer, by performance.now(). */
  freshAt = 0;

  #route;
  #query;
  #seconds;
  #changed;
  #key = "";
  #askedAt = -Infinity;
  /** @type {object | null} */
  #pending = null;

  /**
   * @param {Route} route
   * @param {() => Query | undefined} query  Nothing if there is nothing to ask.
   * @param {() => number} seconds  Between questions.
   * @param {() => void} changed
   */
  constructor(route, query, seconds, changed) {
    this.#route = route;
    this.#query = query;
    this.#seconds = seconds;
    this.#changed = changed;
  }

  /** Makes the next poll ask, however lately the last one did. */
  expire() {
    this.#key = "";
  }

  /** Asks if the question has changed, or if it is time and the last answer has come. */
  async poll() {
    const query = this.#query();
    if (!query) {
      if (!this.answer) return;
      [this.answer, this.#key, this.#pending] = [undefined, "", null];
      this.#changed();
      return;
    }
    const key = keyOf(this.#route, query);
    const isNew = key !== this.#key;
    const due = !recorded && performance.now() - this.#askedAt >= this.#seconds() * 1000;
    if (!isNew && (this.#pending || !due)) return;
    const ticket = {};
    [this.#key, this.#askedAt, this.#pending] = [key, performance.now(), ticket];
    try {
      const { answer, age } = await ask(this.#route, query);
      if (this.#pending !== ticket) return;
      [this.answer, this.refusal, this.freshAt] = [
        answer,
        undefined,
        performance.now() - age * 1000,
      ];
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      if (this.#pending !== ticket) return;
      this.refusal = error;
      // What was last known stays up through an outage, under the warning that it is stale. A
      // history may fail alone, with its database.
      const wrong =
        isNew || error.status === 404 || (this.#route === "link" && error.status === 503);
      if (wrong && this.#route !== "overview") this.answer = undefined;
    }
    this.#pending = null;
    this.#changed();
  }
}
