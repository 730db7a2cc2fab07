import { listJobs } from "../../client/listing.ts";
import { blankJob } from "../../store/blank-jobs.ts";
import { shardOf, sortableTime } from "../../store/layout.ts";
import { listingPrefix } from "../../store/store.ts";

const jobs = Array.from({ length: 3000 }, (_, index) => ({
  ...blankJob({ tenant: "lab", jobId: `j${index}` }, 0),
  name: `run-${index % 100}`,
  // The index still lists this one as active.
  state: index === 2999 ? "COMPLETED" : "RUNNING",
}));
const index = jobs
  .map(({ jobId }, at) => ({
    pk: shardOf(listingPrefix("lab", "active"), jobId),
    sortKey: `${sortableTime(at)}#${jobId}`,
  }))
  .reverse();

const store = {
  table: {
    list: async (pk, { before = "~", limit }) =>
      index.filter((row) => row.pk === pk && row.sortKey < before).slice(0, limit),
  },
  jobs: { getMany: async (refs) => refs.map(({ jobId }) => ({ value: jobs[Number(jobId.slice(1))] })) },
  ...Object.fromEntries(
    ["waiting", "members", "attempts"].map((kind) => [kind, { getMany: async () => [] }]),
  ),
};
const ids = async (filter) =>
  (await listJobs({ store, config: { tenant: "lab" } }, filter)).map(({ id }) => id);

test("pages of all shards merge into one order, with no job lost", async () => {
  expect(await ids({})).toEqual(
    jobs
      .slice(0, -1)
      .map(({ jobId }) => jobId)
      .reverse(),
  );
});

test("the limit counts jobs that match", async () => {
  expect(await ids({ name: "run-[78]", limit: 3 })).toEqual(["j2908", "j2907", "j2808"]);
});
