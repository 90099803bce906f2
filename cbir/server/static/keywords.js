// From the page's state to the keywords of a request.

import { h } from "./dom.js";
import { encoded, kept, preview } from "./uploads.js";
import { thumbnail } from "./api.js";

const PAGE_OF_RESULTS = 120;
export const wanted = (state) => Number(state.k) || PAGE_OF_RESULTS;

export function filters({ from = "", to = "", camera, where, under, tag, near }) {
  const taken = from || to ? `${from}..${to}` : undefined;
  return { taken, where: camera ? [...where, `camera~${camera}`] : where, under, tag, near };
}

const percentages = (numbers) => numbers?.replace(/[\d.]+/g, "$&%");

export async function subject(state) {
  const image = state.upload ? await kept(state.upload) : state.image;
  const common = { ...filters(state), image, region: percentages(state.region) };
  if (state.match) return common;
  const { text, color, like, unlike, blobs, rerank, one_per } = state;
  const mask = state.outline.length ? await encoded(await maskOf(state)) : undefined;
  const [at, relative, k] = [percentages(state.at), Boolean(state.relative), wanted(state)];
  const [stack, approximate] = [Boolean(state.stack), Boolean(state.approximate)];
  return { ...common, text, color, like, unlike, blobs, rerank, one_per, mask, at, relative, k, stack, approximate };
}

/** The outline as a PNG in the picture's proportions, white within it. */
export async function maskOf({ upload, image, outline }) {
  const picture = h("img", { src: upload ? await preview(upload) : thumbnail(image) });
  await picture.decode();
  const canvas = h("canvas", { width: picture.naturalWidth, height: picture.naturalHeight });
  const pen = canvas.getContext("2d");
  pen.scale(canvas.width / 100, canvas.height / 100);
  pen.fillRect(0, 0, 100, 100);
  pen.fillStyle = "white";
  pen.fill(new Path2D(`M${outline}`));
  return new Promise((resolve) => canvas.toBlob(resolve));
}
