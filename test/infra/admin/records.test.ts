import fc from "fast-check";
import { hostRoleName, hostRolePrefix } from "../../../infra/admin/names.ts";
import {
  listPools,
  listTenants,
  removePool,
  removeTenant,
  seedRecords,
  setPool,
  setTenant,
} from "../../../infra/admin/records.ts";
import { newId } from "../../../shared/system/new-id.ts";
import { enrolHost } from "../../../store/enrolment.ts";
import { listingPrefix, openStore } from "../../../store/store.ts";
import { MemoryTable } from "../../support/memory-table.ts";

let store;
beforeEach(async () => {
  store = openStore(new MemoryTable(), newId);
  await seedRecords(store, { tenant: "lab", users: ["ada"] });
});

test("a first deploy makes a pool and a tenant, and a later one changes neither", async () => {
  await setPool(store, "gpu", {});
  await removePool(store, "default");
  expect(await seedRecords(store, { tenant: "other", users: ["root"] })).toBe(false);
  expect(await listPools(store)).toMatchObject([{ pool: "gpu" }]);
  expect(await listTenants(store)).toMatchObject([{ tenant: "lab", users: ["ada"], pools: ["*"] }]);
});

test("setting one field keeps the others", async () => {
  await setTenant(store, "lab", { shares: 3 });
  await setTenant(store, "lab", { users: [], shares: undefined });
  expect(await listTenants(store)).toMatchObject([
    { users: [], shares: 3, secretPrefixes: ["berth/lab/", "/berth/lab/"] },
  ]);
});

test("a misspelt name makes nothing, and gets the nearest", async () => {
  await expect(setTenant(store, "lba", { shares: 2 })).rejects.toThrow("--users");
  await expect(setTenant(store, "lab", { pools: ["defualt"] })).rejects.toThrow("the nearest is default");
  await expect(removeTenant(store, "lba")).rejects.toThrow("the nearest is lab");
});

test("what is in use cannot be removed", async () => {
  await enrolHost(store, { host: "h", pool: "default", sender: "s" }, 0);
  await expect(removePool(store, "default")).rejects.toThrow("1 host, such as h");

  const listing = { pk: `${listingPrefix("lab", "active")}#3`, sk: "j" };
  const job = { pk: "job", sk: "job", format: 1, rev: 1, writer: "w", data: "{}", listing };
  await store.table.write([job], []);
  await expect(removeTenant(store, "lab")).rejects.toThrow("have not ended");
  await store.table.write([], [job]);
  await removeTenant(store, "lab");
  expect(await listTenants(store)).toEqual([]);
});

test("any two hosts get role names that IAM takes and tells apart", () => {
  const host = fc.stringMatching(/^[a-z][a-zA-Z0-9._-]{0,126}$/, { size: "max" });
  const where = ["a".repeat(20), "ap-southeast-1"];
  fc.assert(
    fc.property(host, (name) => {
      const roles = [name, name.toUpperCase(), `${name}x`].map((each) => hostRoleName(...where, each));
      expect(new Set(roles.map((role) => role.toLowerCase())).size).toBe(3);
      for (const role of roles)
        expect(role).toMatch(new RegExp(`^(?=${hostRolePrefix(...where)})[\\w.-]{1,64}$`));
    }),
    { seed: 1 },
  );
});
