import assert from "node:assert/strict";
import { startKbroker } from "./kbroker.mjs";

const kafka = await startKbroker("--user", "ann:secret");

kafka.test("mistake", async () => {
  await kafka.post("/api/topics/typed/records", { value: 1 });
  await kafka.post("/api/crash");
  assert.fail("its own mistake");
});

kafka.test("typo", { timeout: 60_000 }, async () => {
  await kafka.post("/api/topics/written/records", { value: 1 });
  await kafka.get("/api/wait/records?topic=writen&timeout_ms=0");
});

kafka.test("unfired", () => kafka.post("/api/faults", { api: "EndTxn", effect: "disconnect" }));
