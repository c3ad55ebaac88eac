// Asks the server.

import { withQuery } from "./address.js";

const RETRY_MS = 700;
const MOST_POST_MS = 20000;

/** No answer came, so asking again may help. */
export class Away extends Error {
  message = "The viewer does not answer. Is `bagmill view` still running?";
}

export const pause = (ms = RETRY_MS) => new Promise((resolve) => setTimeout(resolve, ms));

async function askOnce(path, query, options) {
  let response;
  try {
    const head = await fetch(withQuery(`/api/${path}`, query), options);
    response = new Response(await head.arrayBuffer(), head);
  } catch (error) {
    throw error.name === "AbortError" ? error : new Away();
  }
  if (response.ok) return response;
  const { status } = response;
  if (status >= 502) throw new Away(); // from a proxy
  const told = await response.json().catch(() => ({}));
  const message = told.error ?? `The viewer failed with status ${status}. Its terminal says why.`;
  throw Object.assign(new Error(message), { status });
}

/** With a `signal`, it waits for a server that is away until the signal ends that. */
export async function ask(path, query, signal) {
  for (;;) {
    try {
      return await askOnce(path, query, { signal });
    } catch (error) {
      if (!(signal && error instanceof Away)) throw error;
      await pause();
    }
  }
}

export const get = async (path, query, signal) => (await ask(path, query, signal)).json();

export async function post(path, value) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(value) };
  return (await askOnce(path, {}, { ...options, signal: AbortSignal.timeout(MOST_POST_MS) })).json();
}

export const episodePath = (id, part = "") => `episodes/${encodeURIComponent(id)}${part && `/${part}`}`;
