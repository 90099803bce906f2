// Dropped pictures and sketches are kept in the browser, so that an address can name them.

import { post } from "./api.js";

const KEPT = 20;
const MOST_BYTES = 75 << 20; // Base64 makes that the server's 100 MB.

const done = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

let database;
async function store() {
  database ??= done(
    Object.assign(indexedDB.open("cbir"), { onupgradeneeded: (event) => event.target.result.createObjectStore("uploads") }),
  );
  return (await database).transaction("uploads", "readwrite").objectStore("uploads");
}

/** A file in the form that requests take. */
export async function encoded(blob) {
  const reader = new FileReader();
  await new Promise((resolve, reject) => {
    Object.assign(reader, { onload: resolve, onerror: () => reject(new Error("That file cannot be read.")) });
    reader.readAsDataURL(blob);
  });
  return { base64: reader.result.split(",").at(-1) };
}

/** Keep a file, and give its key. */
export async function keep(file, name = file.name) {
  if (file.size > MOST_BYTES) throw new Error(`${name} is larger than ${MOST_BYTES >> 20} MB.`);
  const [picture, key, uploads] = [await encoded(file), `${Date.now()}/${name}`, await store()];
  await done(uploads.put(picture, key));
  for (const old of (await done(uploads.getAllKeys())).slice(0, -KEPT)) uploads.delete(old);
  return key;
}

export async function kept(key) {
  const picture = await done((await store()).get(key));
  if (!picture) throw new Error("This browser no longer has the picture of this search. Drop it here again.");
  return picture;
}

let last = {};
/** The address of an upload as the server reads it, since a browser shows no HEIC, RAW or TIFF. */
export function preview(key) {
  if (last.key !== key) {
    last.url?.then(URL.revokeObjectURL, () => {});
    last = { key, url: kept(key).then((image) => post("picture", { image, size: 2048 })).then(URL.createObjectURL) };
  }
  return last.url;
}
