// kbroker for Node's test runner. It clears the broker before each test, and adds its timeline to a failure.
//
//   const kafka = await startKbroker("--topic", "orders");
//   kafka.test("an order is stored", async () => { ... });

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { test } from "node:test";

const COMMAND = ["kbroker", "serve", "--temp", "--test-controls", "--port", "0", "--json", "--exit-with-parent"];

/** The broker lasts as long as this process, and Node runs each test file in a process of its own. */
export async function startKbroker(...flags) {
  const ready = await launch([...COMMAND, ...flags]);

  /** Returns the answer, parsed if it is JSON. Throws if the request is refused or a wait times out. */
  async function call(method, path, body) {
    const headers = ready.token ? { Authorization: `Bearer ${ready.token}` } : {};
    const response = await fetch(ready.console_url + path, { method, headers, body: JSON.stringify(body) });
    const isJson = response.headers.get("Content-Type").startsWith("application/json");
    const answer = await (isJson ? response.json() : response.text());
    if (!response.ok) throw new Error(`${method} ${path}: ${answer.error}`);
    return answer;
  }

  async function run(t, body) {
    let hasPassed = false;
    // A hook, so that a test that times out gets its timeline too.
    t.after(async () => {
      if (hasPassed) return;
      const timeline = await call("GET", "/api/timeline");
      for (const line of `What happened in kbroker:\n${timeline}`.split("\n")) if (line) t.diagnostic(line);
    });
    await call("POST", "/api/start"); // the last test may have left it crashed
    await call("POST", "/api/clear");
    await body(t);
    await call("GET", "/api/check"); // a fault that never fired fails the test
    hasPassed = true;
  }

  await call("POST", "/api/timeline");
  return {
    bootstrapServers: ready.bootstrap_servers,
    brokers: ready.bootstrap_servers.split(","),
    registryUrl: ready.registry_url,
    get: (path) => call("GET", path),
    post: (path, body) => call("POST", path, body),
    delete: (path) => call("DELETE", path),
    /** As `test` of node:test: a name, perhaps options, and a function. */
    test: (name, ...rest) => test(name, ...rest.slice(0, -1), (t) => run(t, rest.at(-1))),
  };
}

function launch([program, ...args]) {
  return new Promise((resolve, reject) => {
    const broker = spawn(program, args, { stdio: ["ignore", "pipe", "inherit"] });
    broker.on("error", (cause) => reject(new Error("Cannot run kbroker; install it, and put it on the PATH", { cause })));
    broker.on("exit", () => reject(new Error("kbroker did not start; the cause is on standard error")));
    createInterface(broker.stdout).once("line", (line) => {
      broker.stdout.destroy();
      broker.unref(); // or Node would wait for the broker, which waits for Node
      resolve(JSON.parse(line));
    });
  });
}
