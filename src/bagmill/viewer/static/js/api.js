// Asks the server.

import { withQuery } from "./address.js";

export async function ask(path, query, options) {
  const response = await fetch(withQuery(`/api/${path}`, query), options).catch((error) => {
    throw error.name === "AbortError"
      ? error
      : new Error("The viewer does not answer. Is `bagmill view` still running?");
  });
  if (response.ok) return response;
  const told = await response.json().catch(() => ({}));
  throw new Error(told.error ?? `The viewer failed with status ${response.status}. Its terminal says why.`);
}

export const get = async (path, query, signal) => (await ask(path, query, { signal })).json();

export async function post(path, value) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(value) };
  return (await ask(path, {}, { ...options, keepalive: true })).json();
}

export const episodePath = (id, part = "") => `episodes/${encodeURIComponent(id)}${part && `/${part}`}`;
