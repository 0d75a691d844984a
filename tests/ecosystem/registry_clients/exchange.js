// exchange.js URL SCHEMA HEX...: prints the `writer` of each message, then a message of its own in hex.
const { SchemaRegistry, SchemaType } = require("@kafkajs/confluent-schema-registry");

async function main([host, schema, ...messages]) {
  const registry = new SchemaRegistry({ host });
  for (const message of messages) console.log((await registry.decode(Buffer.from(message, "hex"))).writer);
  const { id } = await registry.register({ type: SchemaType.AVRO, schema }, { subject: "orders-value" });
  console.log((await registry.encode(id, { writer: "node" })).toString("hex"));
}

main(process.argv.slice(2));
