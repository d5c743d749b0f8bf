// Requests to the broker. URLs are relative, so a proxy may serve the dashboard under any path.

/** @typedef {Record<string, string | number | string[] | null | undefined>} Query */

const readTimeout = 10_000;

/** A request that the broker refused. The status is 0 if no answer came. */
export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * Encodes the values that are set, with a leading "?" if there are any.
 * @param {Query} query
 */
export function queryString(query) {
  const params = new URLSearchParams();
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values].flat()) if (value) params.append(name, String(value));
  }
  return params.size ? `?${params}` : "";
}

/** @type {(path: string, query?: Query) => Promise<any>} */
export const get = (path, query = {}) =>
  request(path + queryString(query), { signal: AbortSignal.timeout(readTimeout) });

/** @type {(path: string, body?: object) => Promise<any>} */
export const post = (path, body) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

/** @type {(path: string) => Promise<any>} */
export const remove = (path) => request(path, { method: "DELETE" });

/**
 * The path of one job, worker or reservation. The name goes in the query, because
 * a browser resolves "." and ".." in a path, however they are encoded.
 * @param {"jobs" | "workers" | "reservations"} kind
 * @param {string} name
 * @param {string} [action]
 */
export function pathOf(kind, name, action) {
  return `${kind}/-${action ? `/${action}` : ""}?${new URLSearchParams({ [kind === "jobs" ? "id" : "name"]: name })}`;
}

/** Tells whether the broker says that another one leads. */
export async function isStandby() {
  const response = await fetch("leader", { signal: AbortSignal.timeout(readTimeout) }).catch(() => null);
  return response?.status === 503;
}

/** @type {(path: string, init: RequestInit) => Promise<any>} */
async function request(path, init) {
  let response, text;
  try {
    response = await fetch(`api/v1/${path}`, { ...init, cache: "no-store" });
    text = await response.text();
  } catch {
    throw new ApiError(0, "The broker does not answer.");
  }
  // What is not JSON comes from a proxy in between, or has no body.
  const body = response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : null;
  if (!response.ok) throw new ApiError(response.status, body?.error ?? `The answer was HTTP ${response.status}.`);
  return body;
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export const statusOf = (error) => (error instanceof ApiError ? error.status : undefined);
