// vendor/wit/policy.wit documents every type, and `npm run types` gives them to your editor.
// `console.log` goes to sakeeper's log.

import { policy } from "./sakeeper.js";

export const decide = policy({
  configure(settings) {
    const { pullSecret, ...others } = JSON.parse(settings);
    if (typeof pullSecret !== "string" || Object.keys(others).length > 0) {
      throw "settings: give exactly one key, `pullSecret`, with a name";
    }
    return new TextEncoder().encode(pullSecret);
  },

  describe() {
    return { name: "my-policy", version: "0.1.0", inputs: { accounts: "unread" } };
  },

  evaluate(settings, { namespace }) {
    if (!new Map(namespace.labels).has("team")) {
      return { tag: "out-of-scope", val: "it has no team label" };
    }
    const account = {
      name: "default",
      create: true,
      labels: [],
      annotations: [],
      imagePullSecrets: [new TextDecoder().decode(settings)],
      roles: [],
      reason: "it is a team's namespace",
    };
    // The controller needs `--allow-resource resourcequotas` for this.
    const quota = {
      apiVersion: "v1",
      kind: "ResourceQuota",
      name: "pods",
      fields: JSON.stringify({ spec: { hard: { pods: "100" } } }),
      reason: "it is a team's namespace",
    };
    const rest = { bindings: [], secrets: [], others: [quota], problems: [] };
    return { tag: "in-scope", val: { accounts: [account], ...rest } };
  },
});
