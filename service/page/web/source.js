// Where responses come from: the hub, or the data embedded in a saved page.

const TOKEN_KEY = "graylink-token";
const NEEDS_TLS =
  "The hub takes no such token from here. Reach it over HTTPS or an SSH tunnel, with the read token.";
const PATIENCE_MS = 10000;

/** @type {{source: string, answers: Record<string, any>} | null} */
export const recorded = JSON.parse(document.getElementById("recorded")?.textContent ?? "null");

export class Refusal extends Error {
  /**
   * @param {number} status  0 if there was no answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get wantsToken() {
    return this.status === 401;
  }
}

/**
 * A browser may forbid storage, and then what is kept lasts as long as the page.
 * @param {"sessionStorage" | "localStorage"} storage
 * @param {string} key
 */
export function keptValue(storage, key) {
  let value = "";
  try {
    value = window[storage].getItem(key) ?? "";
  } catch {
    /* as above */
  }
  return {
    get: () => value,
    set(/** @type {string} */ next) {
      value = next;
      try {
        window[storage].setItem(key, next);
      } catch {
        /* as above */
      }
    },
  };
}

export const token = keptValue("sessionStorage", TOKEN_KEY);

/** @param {Query} query */
const parametersOf = (query) =>
  Object.keys(query)
    .sort()
    .flatMap((name) => {
      const value = query[name];
      return value ? [[name, value]] : [];
    });

/**
 * As Query::key() in snapshot.cpp.
 * @param {string} route
 * @param {Query} query
 */
export const keyOf = (route, query) =>
  [route, ...parametersOf(query).map((pair) => pair.join("="))].join("\t");

/**
 * A file is searched among the parts of the fabric that it holds.
 * @param {Record<string, any>} answers
 * @param {string} text
 * @returns {Answers["search"]}
 */
function searchRecorded(answers, text) {
  const results = Object.entries(answers)
    .filter(
      ([key, scene]) =>
        key.startsWith("fabric\t") &&
        scene.kind !== "group" &&
        scene.title.toLowerCase().includes(text.toLowerCase()),
    )
    .map(([, { title, kind }]) => ({
      name: title,
      kind,
      by: "",
      scope: { [kind === "host" ? "host" : "first"]: title },
    }))
    .sort((a, b) => a.name.length - b.name.length || a.name.localeCompare(b.name));
  return { total: results.length, results: results.slice(0, 12) };
}

/**
 * @template {keyof Answers} Route
 * @param {Route} route
 * @param {Query} query
 * @returns {Promise<{answer: Answers[Route], age: number}>}  The age is in seconds.
 */
export async function ask(route, query) {
  if (recorded) {
    const answer =
      route === "search"
        ? searchRecorded(recorded.answers, query.q ?? "")
        : recorded.answers[keyOf(route, query)];
    if (!answer) throw new Refusal(404, "This file leaves that part out, to stay small.");
    return { answer, age: 0 };
  }
  let response;
  let body;
  try {
    response = await fetch(`api/v1/page/${route}?${new URLSearchParams(parametersOf(query))}`, {
      headers: token.get() ? { Authorization: `Bearer ${token.get()}` } : {},
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    body = await response.json().catch(() => null);
  } catch {
    throw new Refusal(0, "The hub does not answer.");
  }
  if (response.status === 403) throw new Refusal(403, NEEDS_TLS);
  if (!response.ok || !body) {
    throw new Refusal(response.status, body?.error ?? `The hub answered HTTP ${response.status}.`);
  }
  return { answer: body, age: Number(response.headers.get("Age")) };
}
