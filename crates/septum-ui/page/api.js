// @ts-check
// Calls the server. Addresses are relative, and so carry the token.

/**
 * @typedef {{ id: string, name: string?, state: string, fingerprint: string?, limits: string?,
 *   mode: string?, tenant: string?, project: string, command: string, started: string,
 *   ended: string?, exit: number?, usage?: Usage, leases?: Lease[] }} Run
 * @typedef {{ memory_bytes: number, cpu_seconds: number, processes: number, memory_limit: number?,
 *   cpu_limit: number?, process_limit: number? }} Usage
 * @typedef {{ id: string, capability: string, resource: string, operations: string[],
 *   expires: string?, uses: number?, state: string, note: string? }} Lease
 */

const changes = new EventTarget();

/** @param {Response} response @returns {Promise<any>} */
async function parse(response) {
  if (response.ok) return response.json();
  throw new Error(await response.text());
}

/** @param {string} path @param {Record<string, any>} query @param {AbortSignal} [signal] */
export const get = async (path, query = {}, signal = undefined) =>
  parse(await fetch(`api/${path}?${new URLSearchParams(query)}`, { signal }));

/** Acts, and then has everything that polls look again. @param {string} path @param {object} body */
export async function post(path, body) {
  const headers = { 'content-type': 'application/json' };
  try {
    return await parse(await fetch(`api/${path}`, { method: 'POST', headers, body: JSON.stringify(body) }));
  } finally {
    refresh();
  }
}

export const refresh = () => changes.dispatchEvent(new Event('refresh'));

/**
 * Calls `look` until `signal` aborts: every `pause` milliseconds, or after as many as it returns.
 * Work that is slow is repeated less often, so that watching never takes much of a core.
 * @param {number} pause
 * @param {() => Promise<number | void>} look
 * @param {(error: Error) => void} failed
 * @param {AbortSignal} [signal]
 */
export async function poll(pause, look, failed, signal) {
  let wake = () => {};
  let stale = false;
  changes.addEventListener('refresh', () => ((stale = true), wake()), { signal });
  while (!signal?.aborted) {
    stale = false;
    const began = performance.now();
    const wanted = await look().catch((error) => void (signal?.aborted || failed(error)));
    const rest = wanted ?? Math.max(pause, 4 * (performance.now() - began));
    if (stale) continue;
    await new Promise((resolve) => {
      wake = () => resolve(null);
      setTimeout(wake, rest);
    });
  }
}

/** @param {Run} run */
export const isLive = (run) => run.state === 'running' || run.state === 'paused';
