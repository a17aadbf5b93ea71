import { helpDesk } from "./agent.js";
import { test } from "./cacheproof.js";

test("a second question keeps the cache", async ({ hosts }) => {
  const ask = helpDesk(`${hosts}/v1`);
  await ask("Where is parcel 1042?");
  await ask("When will it arrive?");
});

test("a pause of four minutes keeps the cache", async ({ hosts }) => {
  const ask = helpDesk(`${hosts}/v1`);
  await ask("Where is parcel 1042?");
  await fetch(`${hosts}/_clock?advance=240`, { method: "POST" });
  await ask("Are you still there?");
});
