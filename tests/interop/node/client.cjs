// amqplib, with its automatic recovery. README.md describes the input and output.
// A CommonJS file, so that NODE_PATH can point it at the packages under target/.
const { createInterface } = require("node:readline");
const { connect } = require("amqplib");

/** @type {import("amqplib").ConfirmChannel} */
let channel;

/** @param {import("amqplib").ConsumeMessage | null} message */
function receive(message) {
  if (!message) throw new Error("the broker cancelled the consumer");
  const text = message.content.toString();
  if (message.fields.redelivered || text !== "held") channel.ack(message);
  console.log(message.fields.redelivered ? "redelivered" : "received", text);
}

/** @param {import("amqplib").ChannelModel} model */
async function setup(model) {
  channel = await model.createConfirmChannel();
  await channel.assertQueue("work", { durable: true });
  await channel.bindQueue("work", "amq.direct", "work");
  await channel.prefetch(10);
  await channel.consume("work", receive);
  console.log("ready");
}

async function main() {
  const connection = await connect(process.argv[2], { recovery: { initialDelay: 100, maxDelay: 100, setup } });
  connection.on("error", console.error);
  for await (const line of createInterface({ input: process.stdin })) {
    const [exchange, key, text] = line.split(" ");
    const options = { persistent: true, mandatory: true };
    const refusal = await new Promise((answer) => channel.publish(exchange, key, Buffer.from(text), options, answer));
    console.log(refusal ? "nacked" : "confirmed", text);
  }
  // Closing the connection alone could overtake an ack that the channel has yet to write.
  await channel.close();
  await connection.close();
}

main();
