// Where responses come from: the hub, or the data embedded in a saved page.

const TOKEN_KEY = "graylink-token";
const NEEDS_TLS =
  "The hub takes no such token from here. Reach it over HTTPS or an SSH tunnel, with the read token.";
const PATIENCE_MS = 10000;

/**
 * Where the routes are that are not the page's own.
 * @type {Record<string, string | undefined>}
 */
const PATHS = {
  incidents: "history",
  record: "history",
  risks: "risks",
  access: "access",
  drivers: "drivers",
};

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
 * As search() in lists.cpp.
 * @param {[kind: string, name: string, ...addresses: string[]][]} names
 * @param {string} text
 * @returns {Answers["search"]}
 */
function searchRecorded(names, text) {
  const wanted = text.toLowerCase();
  const isFuller = (/** @type {string} */ name) =>
    !/^[\d.]+$/.test(name) && [".", ":"].some((mark) => wanted.startsWith(name + mark));
  const results = names
    .flatMap(([kind, name, ...addresses]) => {
      const isNamed = name.toLowerCase().includes(wanted) || isFuller(name.toLowerCase());
      const by = isNamed ? "" : addresses.find((it) => it.includes(wanted));
      const scope = { [kind === "host" ? "host" : "first"]: name };
      return by === undefined ? [] : [{ name, kind, by, scope }];
    })
    .sort((a, b) => a.name.length + a.by.length - b.name.length - b.by.length);
  return { total: results.length, results: results.slice(0, 12) };
}

/**
 * @param {string} path  Below /api/v1/.
 * @param {RequestInit} [request]
 * @returns {Promise<{answer: any, age: number}>}  The age is in seconds.
 */
export async function askHub(path, request) {
  let response;
  let text;
  try {
    response = await fetch(`api/v1/${path}`, {
      ...request,
      headers: token.get() ? { Authorization: `Bearer ${token.get()}` } : {},
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    text = await response.text();
  } catch {
    throw new Refusal(0, "The hub does not answer.");
  }
  if (response.status === 403) throw new Refusal(403, NEEDS_TLS);
  const type = response.headers.get("Content-Type") ?? "";
  const body = type.includes("json") ? JSON.parse(text) : undefined;
  if (response.ok && body) return { answer: body, age: Number(response.headers.get("Age")) };
  const why = type.startsWith("text/plain") ? text.trim() : body?.error;
  throw new Refusal(response.status, why || `The hub answered HTTP ${response.status}.`);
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
        ? searchRecorded(recorded.answers.names, query.q ?? "")
        : recorded.answers[keyOf(route, query)];
    if (!answer) throw new Refusal(404, "This file leaves that part out, to stay small.");
    return { answer, age: 0 };
  }
  const path = PATHS[route] ?? `page/${route}`;
  return askHub(`${path}?${new URLSearchParams(parametersOf(query))}`);
}
