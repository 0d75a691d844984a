import assert from "node:assert/strict";
import { Kafka, Partitioners, logLevel } from "kafkajs";
import { startKbroker } from "./kbroker.mjs";

const kafka = await startKbroker("--brokers", "3", "--topic", "orders");

async function connectProducer(t) {
  const client = new Kafka({ brokers: kafka.brokers, logLevel: logLevel.NOTHING });
  const producer = client.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  t.after(() => producer.disconnect());
  return (value) => producer.send({ topic: "orders", messages: [{ value }] });
}

async function storedOrders() {
  const { records } = await kafka.get("/api/wait/records?topic=orders");
  return records.map((record) => record.value.text);
}

kafka.test("a refused order is sent again", async (t) => {
  const send = await connectProducer(t);
  await kafka.post("/api/faults", { api: "Produce", error: "NOT_LEADER_OR_FOLLOWER", topic: "orders" });
  await send("tea");
  assert.deepEqual(await storedOrders(), ["tea"]);
});

kafka.test("no order is lost when the leader crashes", async (t) => {
  const send = await connectProducer(t);
  await send("milk");
  const { partitions } = await kafka.get("/api/topics/orders/partitions");
  await kafka.post(`/api/brokers/${partitions[0].leader}/crash`);
  await send("sugar");
  assert.deepEqual(await storedOrders(), ["milk", "sugar"]);
});
