// Uses BullMQ and socket.io's sharded adapter: one round for each line of standard input.
//
// Usage: queues.mjs PORT KEY...
// The last key is in a slot that the Rust test moves meanwhile.

import assert from "node:assert/strict";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

import { createShardedAdapter } from "@socket.io/redis-adapter";
import { Queue, Worker } from "bullmq";
import { Cluster } from "ioredis";
import { createCluster } from "redis";
import { Server } from "socket.io";

const port = Number(process.argv[2]);
const prefix = `{${process.argv.at(-1)}}`;

/** @returns {Promise<Server>} */
async function startServer() {
  const publisher = createCluster({ rootNodes: [{ url: `redis://127.0.0.1:${port}` }] });
  const subscriber = publisher.duplicate();
  await Promise.all([publisher.connect(), subscriber.connect()]);
  const adapter = createShardedAdapter(publisher, subscriber, { channelPrefix: prefix });
  return new Server(createServer(), { adapter });
}

/**
 * Repeats `attempt` until `isDone`, since a slot that moves may lose a message, as in Redis.
 * @param {() => boolean} isDone
 * @param {() => unknown} attempt
 */
async function until(isDone, attempt) {
  for (let tries = 0; !isDone(); tries++) {
    assert(tries < 1000, "gave up waiting");
    await attempt();
    await sleep(20);
  }
}

const connection = new Cluster([{ host: "127.0.0.1", port }]);
const queue = new Queue("jobs", { connection, prefix });
/** @type {Set<unknown>[]} */
const [done, heard] = [new Set(), new Set()];
const worker = new Worker("jobs", async (job) => done.add(job.data).size, { connection, prefix, stalledInterval: 500, lockDuration: 1000 });
// A script that meets a moving slot fails, as in Redis, and the worker tries again.
worker.on("error", () => {});
const [sender, listener] = [await startServer(), await startServer()];
listener.on("round", (round) => heard.add(round));

let round = 0;
for await (const _ of createInterface({ input: process.stdin })) {
  round++;
  await until(() => done.has(round), () => queue.add("job", round, { jobId: `job${round}` }).catch(() => {}));
  await until(() => heard.has(round), () => sender.serverSideEmit("round", round));
  console.log(round);
}
assert.equal(done.size, round);
process.exit(0);
