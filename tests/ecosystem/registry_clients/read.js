// read.js URL HEX...: prints each message as JSON, whatever the type of its schema.
const { SchemaRegistry } = require("@kafkajs/confluent-schema-registry");

async function main([host, ...messages]) {
  const registry = new SchemaRegistry({ host });
  for (const message of messages) console.log(JSON.stringify(await registry.decode(Buffer.from(message, "hex"))));
}

main(process.argv.slice(2));
