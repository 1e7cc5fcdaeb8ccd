// jco bundles policy.js and all that it imports into one file, whose line numbers are no longer
// yours. This adds a table to that file, from which sakeeper.js tells where an exception came from.

// @ts-expect-error: Node's types are not installed.
import { SourceMap } from "node:module";

/** @typedef {{ code: string, map: object }} Chunk */

export default {
  external: [/^sakeeper:/],
  output: {
    sourcemap: "inline",
    sourcemapExcludeSources: true,
    // Paths start from the policy's folder.
    dir: ".",
  },
  plugins: [{ name: "sakeeper-places", generateBundle }],
};

/**
 * @param {unknown} _options
 * @param {Record<string, Chunk>} bundle
 */
function generateBundle(_options, bundle) {
  for (const chunk of Object.values(bundle)) {
    chunk.code += `\nglobalThis.sakeeperPlaces = ${JSON.stringify(places(chunk))};\n`;
  }
}

/** @param {Chunk} chunk */
function places(chunk) {
  const map = new SourceMap(JSON.parse(chunk.map.toString()));
  /** @type {import("./sakeeper.js").Places} */
  const table = {};
  for (const [line, text] of chunk.code.split("\n").entries()) {
    /** @type {import("./sakeeper.js").Places[string]} */
    const spans = [];
    for (const word of text.matchAll(/[\w$]+/g)) {
      const entry = map.findEntry(line, word.index);
      if (entry.generatedLine !== line || !isOwn(entry.originalSource)) {
        continue;
      }
      const place = `${entry.originalSource}:${entry.originalLine + 1}`;
      if (spans.at(-1)?.place !== place) {
        spans.push({ column: word.index + 1, place });
      }
    }
    if (spans.length > 0) {
      table[line + 1] = spans;
    }
  }
  return table;
}

/** @param {string | undefined} file */
function isOwn(file) {
  return file !== undefined && file !== "sakeeper.js" && !file.includes("node_modules/");
}
