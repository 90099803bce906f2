// The server's JSON interface.

const token = new URLSearchParams(location.search).get("token") ?? "";

/** What /api/index last said. */
export const facts = {};

/** A path's own bytes. JSON gives each byte that is not UTF-8 as a lone surrogate. */
export const bytesOf = (text) =>
  Uint8Array.from(
    [...text].flatMap((each) => (/[\udc80-\udcff]/u.test(each) ? each.charCodeAt(0) & 255 : [...new TextEncoder().encode(each)])),
  );

const escaped = (text) =>
  text.replace(/[^\w./-]+/gu, (run) => Array.from(bytesOf(run), (byte) => `%${byte.toString(16).padStart(2, 0)}`).join(""));

export function address(name, keywords = {}) {
  const pairs = Object.entries({ ...keywords, token }).flatMap(([key, values]) =>
    [values ?? []].flat().map((value) => `${key}=${escaped(String(value))}`),
  );
  return `api/${name}?${pairs.join("&")}`;
}

async function ask(url, options) {
  const response = await fetch(url, options).catch((error) => {
    if (error.name === "AbortError") throw error;
    throw Object.assign(new Error("Check that `cbir serve` is still running."), { status: 0 });
  });
  if (!response.ok) throw Object.assign(new Error((await response.json()).error), { status: response.status });
  return response.headers.get("content-type") === "image/jpeg" ? response.blob() : response.json();
}

export const get = (name, keywords, signal) => ask(address(name, keywords), { signal });
export const post = (name, keywords, signal) =>
  ask(address(name), { method: "POST", body: JSON.stringify(keywords), signal });
export const thumbnail = (path) => address("thumbnail", { image: path });
