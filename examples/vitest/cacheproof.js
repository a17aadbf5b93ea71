// A `test` whose `hosts` is the URL of fake providers of its own. It fails if the cache broke.
import { test as base, expect } from "vitest";

export const test = base.extend({
  hosts: async ({ task }, use) => {
    const name = encodeURIComponent(`${task.file.name} > ${task.fullTestName}`);
    const url = `${process.env.CACHEPROOF_URL}/_test/${name}`;
    await fetch(url, { method: "DELETE" }); // A retry starts afresh.
    await use(url);
    const { verdict, traces } = await (await fetch(`${url}/_result`)).json();
    const causes = traces[0].findings.map((f) => `${f.code} at ${f.path}: ${f.cause}`);
    expect(verdict, traces[0].problem ?? causes.join("\n")).toBe("pass");
  },
});
