import fc from "fast-check";
import { InputError } from "../../shared/input-error.ts";
import { formatDuration, formatSize, GiB, MiB, parseDuration, parseSize } from "../../shared/units.ts";
import { FUZZ, readOrRefused, textFrom } from "../support/fuzz.ts";

describe("sizes", () => {
  test.each([
    ["4g", 4 * GiB],
    ["4GB", 4 * GiB],
    ["4GiB", 4 * GiB],
    ["4Gi", 4 * GiB],
    [" 1.5 G ", 1.5 * GiB],
    [".5m", MiB / 2],
    ["100b", 100],
    ["0.001k", 2],
    ["0", 0],
  ])("%j is %d bytes", (text, bytes) => expect(parseSize(text)).toBe(bytes));

  test.each([
    ["4096", /has no unit/],
    ["", /not a size/],
    ["-1G", /not a size/],
    ["1,5G", /not a size/],
    ["1e3M", /not a size/],
    ["4 gigs", /not a size/],
    ["9000P", /too large/],
  ])("%j is refused", (text, why) => expect(() => parseSize(text)).toThrow(why));

  test("a size is never shown as more than it is", () => {
    expect(formatSize(64 * GiB - 1)).toBe("63.99 GiB");
    const shown = fc.property(fc.maxSafeNat(), (bytes) => {
      expect(parseSize(formatSize(bytes))).toBeLessThanOrEqual(bytes + 1);
      expect(parseSize(formatSize(bytes))).toBeGreaterThanOrEqual(bytes * 0.99);
    });
    fc.assert(shown, FUZZ);
  });
});

describe("durations", () => {
  test.each([
    ["90s", 90],
    ["2h30m", 9000],
    ["2 hours 30 min", 9000],
    ["1.5H", 5400],
    ["250ms", 0.25],
    ["1w", 604_800],
    ["5:30", 330],
    ["01:00:05", 3605],
    ["1-12", 129_600],
    ["1-12:30", 131_400],
    ["1-12:00:07", 129_607],
    ["0", 0],
  ])("%j is %d seconds", (text, seconds) => expect(parseDuration(text)).toBe(seconds * 1000));

  test.each(["90", "", "-5s", "1h30", "1:2:3:4", "1-", "5 parsecs", "4000d"])("%j is refused", (text) => {
    expect(() => parseDuration(text)).toThrow(InputError);
  });

  test("what is shown reads back, rounded down by less than a tenth", () => {
    const shown = fc.property(fc.integer({ min: 0, max: 2 ** 37 }), (ms) => {
      expect(parseDuration(formatDuration(ms))).toBeLessThanOrEqual(ms);
      expect(parseDuration(formatDuration(ms))).toBeGreaterThanOrEqual(ms * 0.9);
    });
    fc.assert(shown, FUZZ);
  });
});

test.each([parseSize, parseDuration])("%p gives a whole number or a clear refusal for any text", (parse) => {
  const pieces = ["0", "1", "99999999", ".", ":", "-", " ", "k", "G", "iB", "b", "h", "m", "s", "d", "e"];
  const sound = fc.property(textFrom(pieces), (text) => {
    const value = readOrRefused(() => parse(text)) ?? 0;
    expect(Number.isSafeInteger(value) && value >= 0).toBe(true);
  });
  fc.assert(sound, FUZZ);
});
