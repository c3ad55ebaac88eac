// One camera's pictures, fetched in blocks of steps and kept for a while.

import { ask } from "./api.js";

const BLOCK = 8;
const BLOCKS_AHEAD = 3;
const MOST_BLOCKS = 60;

export class Reel {
  #blocks = new Map(); // the most recently used last
  #last = Promise.resolve();
  depthRange = null;

  constructor(path, query, steps, signal) {
    Object.assign(this, { path, query, steps, signal });
  }

  async picture(step) {
    const files = await this.#block(Math.floor(step / BLOCK));
    return createImageBitmap(files[step % BLOCK]);
  }

  fetchAhead(step) {
    const first = Math.floor(step / BLOCK) + 1;
    for (let number = first; number < first + BLOCKS_AHEAD && number * BLOCK < this.steps; number++)
      this.#block(number);
  }

  #block(number) {
    let block = this.#blocks.get(number);
    if (!block) {
      // One after the other, since a camera's video decodes quickly only in order.
      block = this.#last.then(() => this.#fetch(number));
      this.#last = block.catch(() => this.#blocks.delete(number));
    }
    this.#blocks.delete(number);
    this.#blocks.set(number, block);
    if (this.#blocks.size > MOST_BLOCKS) this.#blocks.delete(this.#blocks.keys().next().value);
    return block;
  }

  async #fetch(number) {
    const response = await ask(this.path, { ...this.query, start: number * BLOCK, count: BLOCK }, this.signal);
    this.depthRange = response.headers.get("x-depth-mm")?.split(" ").map(Number);
    const bytes = new DataView(await response.arrayBuffer());
    const files = [];
    for (let at = 0, size; at < bytes.byteLength; at += 4 + size) {
      size = bytes.getUint32(at, true);
      files.push(new Blob([new Uint8Array(bytes.buffer, at + 4, size)], { type: "image/jpeg" }));
    }
    return files;
  }
}
