import { BurstingPlane } from "./bursting-plane.ts";

const CAPS = { maxInstances: 4, maxHourlyCost: 0.8 };
const COSTS = { small: 0.1, large: 0.5 };
const SEEDS = Number(process.env.BERTH_BURST_SEEDS ?? 5);

function seeded(seed) {
  let state = seed * 7919 + 1;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

/** Takes some of the messages, in any order. The others stay for later; some are lost and some repeated. */
function someOf(messages, random) {
  const taken = [];
  for (const message of messages.splice(0)) {
    const fate = random();
    if (fate > 0.45) taken.splice(Math.floor(random() * (taken.length + 1)), 0, message);
    if (fate > 0.15 && fate < 0.6) messages.push(message);
  }
  return taken;
}

test.each(Array.from({ length: SEEDS }, (_, seed) => seed))(
  "seed %i: under faults no cap is passed and no busy instance ended; afterwards all work ends",
  async (seed) => {
    const random = seeded(seed);
    const plane = await BurstingPlane.bursting({ ...CAPS, idle: "1m", bootTimeout: "4m", retryAfter: "1m" });
    const [notices, answers, jobs] = [[], [], []];
    const ended = new Set();
    const running = () => plane.commands.filter(({ type, ref }) => type === "run" && !ended.has(ref.jobId));
    const endJobs = async (share) => {
      for (const command of running().filter(() => random() < share)) {
        ended.add(command.ref.jobId);
        await plane.end(command);
      }
    };
    const calm = plane.before;
    const crash = async () => {
      if (random() < 0.015) throw new Error("crash");
    };
    const faulty = async (work) => {
      plane.before = crash;
      await work().catch(() => {});
      plane.before = calm;
    };

    for (let minute = 0; minute < 50; minute++) {
      for (let burst = minute % 12 < 3 ? 3 : 0; burst > 0; burst--) {
        jobs.push(`j${jobs.length}`);
        await plane.submit(jobs.at(-1), { resources: { cpus: [1, 2, 2, 6][Math.floor(random() * 4)] } });
      }
      if (random() < 0.2) plane.restart();
      if (random() < 0.2 && !plane.soldOut.delete("small")) plane.soldOut.add("small");
      await faulty(() => plane.pass(1));
      notices.push(...plane.unread());
      for (const notice of someOf(notices, random)) {
        expect(running().filter(({ host }) => notice.release.includes(host))).toEqual([]);
        answers.push(...[plane.act(notice)].filter(Boolean));
        const cost = [...plane.instances.values()].reduce((total, { group }) => total + COSTS[group], 0);
        expect(plane.instances.size).toBeLessThanOrEqual(CAPS.maxInstances);
        expect(cost).toBeLessThanOrEqual(CAPS.maxHourlyCost + 1e-9);
      }
      for (const answer of someOf(answers, random))
        await faulty(() => plane.tell(answer).then(() => plane.drain()));
      if (random() < 0.6) await plane.boot();
      await endJobs(0.5);
    }

    plane.soldOut.clear();
    for (let minute = 0; minute < 120 && (ended.size < jobs.length || plane.instances.size > 0); minute++) {
      await plane.minutes(1);
      await endJobs(1);
    }
    await plane.minutes(2);
    expect(await Promise.all(jobs.map((id) => plane.state(id)))).toEqual(jobs.map(() => "COMPLETED"));
    expect([plane.instances.size, plane.leftovers()]).toEqual([0, []]);
    const { groups } = (await plane.store.cloudInstances.get("cloud")).value;
    expect(groups.map(({ ceiling }) => ceiling)).toEqual([0, 0]);
    const hosts = plane.table.rows().filter(({ pk }) => pk.startsWith("hosts#"));
    expect(hosts.filter(({ data }) => JSON.parse(data).removedAt === null)).toEqual([]);
  },
);
