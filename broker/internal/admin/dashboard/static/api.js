// Requests to the broker. URLs are relative, so a proxy may serve the dashboard under any path.

/** @typedef {Record<string, string | number | string[] | null | undefined>} Query */

const readTimeout = 10_000;
const logTimeout = 60_000;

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

/**
 * Like get, for an answer that may take long. It waits until the signal aborts.
 * @type {(path: string, query: Query, signal: AbortSignal) => Promise<any>}
 */
export const getAtLength = (path, query, signal) => request(path + queryString(query), { signal });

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

/**
 * Fetches a log from an offset, and tells the offset after it.
 * @type {(path: string, offset: number) => Promise<{data: ArrayBuffer, next: number}>}
 */
export async function getLog(path, offset) {
  const { headers, data } = await exchange(`${path}&offset=${offset}`, { signal: AbortSignal.timeout(logTimeout) });
  const next = headers.get("Evalbroker-Log-Offset");
  if (next === null) throw new ApiError(0, "The log came without its offset, which a proxy may have removed.");
  return { data, next: Number(next) };
}

/**
 * Fetches a file whole, so that a refusal or a broken transfer is an error and not a bad file.
 * @param {string} path
 */
export async function getFile(path) {
  const response = await fetch(`api/v1/${path}`, { cache: "no-store" }).catch(noAnswer);
  if (!response.ok) throw refusal(response, await response.json().catch(() => null));
  return response.blob().catch(() => Promise.reject(new ApiError(0, "The transfer broke off.")));
}

const noAnswer = () => Promise.reject(new ApiError(0, "The broker does not answer."));

/** @type {(response: Response, body: any) => ApiError} */
const refusal = ({ status }, body) => new ApiError(status, body?.error ?? `The answer was HTTP ${status}.`);

/** @type {(path: string, init: RequestInit) => Promise<any>} */
const request = async (path, init) => (await exchange(path, init)).body;

/** @type {(path: string, init: RequestInit) => Promise<{headers: Headers, data: ArrayBuffer, body: any}>} */
async function exchange(path, init) {
  const response = await fetch(`api/v1/${path}`, { ...init, cache: "no-store" }).catch(noAnswer);
  const data = await response.arrayBuffer().catch(noAnswer);
  // What is not JSON is a log, comes from a proxy in between, or has no body.
  const { headers } = response;
  const body = headers.get("Content-Type")?.includes("json") ? JSON.parse(new TextDecoder().decode(data)) : null;
  if (!response.ok) throw refusal(response, body);
  return { headers, data, body };
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export const statusOf = (error) => (error instanceof ApiError ? error.status : undefined);
