// Sends what a policy prints, and any exception that it does not catch, to sakeeper's log.
//
// A policy has no standard output, so without this an exception is a bare wasm trap. With it, the
// call still fails, and sakeeper reports `policy.js:12: TypeError: team is undefined`.

import { write } from "sakeeper:policy/log@2.0.0";

/** @typedef {typeof import("sakeeper:policy/decide@2.0.0")} Decide */

/**
 * For each line of the bundle, the `file:line` that it came from, from each column on.
 * bundle.config.js makes it.
 * @typedef {Record<string, { column: number, place: string }[]>} Places
 */

const MAX_CALLERS = 5;

/** The fields of a decision, and of what is in it, that must be arrays. */
const LISTS = [
  ...["accounts", "bindings", "secrets", "others", "problems"],
  ...["labels", "annotations", "imagePullSecrets", "roles", "subjects", "keeps"],
];

/**
 * Wraps the object that policy.js exports as `decide`.
 * @param {Decide} decide
 * @returns {Decide}
 */
export function policy(decide) {
  return {
    configure: (settings) => logged(() => decide.configure(settings)),
    describe: (settings) => logged(() => decide.describe(settings)),
    evaluate: (settings, request) => logged(() => checked(decide.evaluate(settings, request))),
  };
}

/**
 * @template Result
 * @param {() => Result} call
 */
function logged(call) {
  // Not at the top of the file: that runs during the build, where there is no log.
  console.debug = (...values) => write("debug", format(values));
  console.log = (...values) => write("info", format(values));
  console.info = console.log;
  console.warn = (...values) => write("warn", format(values));
  // The level `error` is for the cause of a crash.
  console.error = console.warn;
  try {
    return call();
  } catch (error) {
    write("error", cause(error));
    // The call must fail. An empty decision would withdraw what the policy has granted.
    throw error;
  }
}

/**
 * The bindings would take a Set or an object for an empty list.
 * @param {ReturnType<Decide["evaluate"]>} decision
 */
function checked(decision) {
  if (decision?.tag === "in-scope") {
    checkLists(decision.val);
  } else if (decision?.tag !== "out-of-scope") {
    throw new TypeError("evaluate must return an object whose tag is in-scope or out-of-scope");
  }
  return decision;
}

/** @param {object} record */
function checkLists(record) {
  for (const field of LISTS.filter((name) => name in record)) {
    const list = Reflect.get(record, field);
    // A kept binding need not name subjects.
    if (field === "subjects" && (list === undefined || list === null)) {
      continue;
    }
    if (!Array.isArray(list)) {
      throw new TypeError(`\`${field}\` in the decision must be an array`);
    }
    for (const item of list) {
      if (item instanceof Object && !Array.isArray(item)) {
        checkLists(item);
      }
    }
  }
}

/**
 * The place comes first, because sakeeper cuts a long line short.
 * @param {unknown} error
 */
function cause(error) {
  if (!(error instanceof Error)) {
    return show(error);
  }
  const [place, ...callers] = ownPlaces(error);
  let text = place ? `${place}: ${error}` : `${error}`;
  if (callers.length > 0) {
    text += ` (called from ${callers.slice(0, MAX_CALLERS).join(", ")})`;
  }
  return text;
}

/**
 * The lines of the policy's own files in the stack, innermost first.
 * @param {Error} error
 */
function ownPlaces(error) {
  /** @type {Places} */
  const table = Reflect.get(globalThis, "sakeeperPlaces") ?? {};
  const places = [];
  // A frame reads `function@policy.js:line:column`, where policy.js is the whole bundle.
  for (const [, line, column] of (error.stack ?? "").matchAll(/policy\.js:(\d+):(\d+)$/gm)) {
    const spans = table[line] ?? [];
    const span = spans.filter((span) => span.column <= Number(column)).at(-1) ?? spans[0];
    if (span) {
      places.push(span.place);
    }
  }
  return places;
}

/** @param {unknown[]} values */
function format(values) {
  return values.map(show).join(" ");
}

/** @param {unknown} value */
function show(value) {
  if (typeof value !== "object" || value instanceof Error) {
    return String(value);
  }
  try {
    return JSON.stringify(value, toJson);
  } catch {
    // It contains itself, which is no reason to fail the call.
    return String(value);
  }
}

/**
 * @param {string} _key
 * @param {unknown} value
 */
function toJson(_key, value) {
  if (value instanceof Map || value instanceof Set) {
    return [...value];
  }
  return typeof value === "bigint" ? String(value) : value;
}
